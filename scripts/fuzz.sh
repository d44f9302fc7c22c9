#!/bin/sh
# Runs every fuzz target in turn. A finding lands in its package's testdata/fuzz/:
# commit it with the fix, and it runs with every test from then on.
# Usage: fuzz.sh TIME-FOR-EACH
set -eu

grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' . | sort | while IFS=': ' read -r file _ target; do
	echo "== $file $target"
	(
		cd "$(dirname "$file")"
		# Naming the files keeps the clouds' SDKs out of the build. Instrumented, they
		# take minutes to compile and slow every execution down.
		sources=$(go list -f '{{join .GoFiles "\n"}}' | grep -v '^anystore.go$')
		# shellcheck disable=SC2086
		go test -run '^$' -fuzz "^$target\$" -fuzztime "$1" -fuzzminimizetime 10x $sources "$(basename "$file")"
	)
done
