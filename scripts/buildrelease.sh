#!/bin/sh
# Builds a program from a commit in this repository's history.
#
#   sh scripts/buildrelease.sh COMMIT OUTPUT PACKAGE [FOLDER]
#
# FOLDER, if it is given, is copied into that commit's tree as PACKAGE.
set -eu

source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
git archive --output "$source/source.tar" "$1"
tar -x -f "$source/source.tar" -C "$source"
[ $# -lt 4 ] || cp -R "$4" "$source/$3"
go -C "$source" build -buildvcs=false -o "$PWD/$2" "./$3"
