#!/bin/sh
# Fails unless the exported API is a compatible extension of every release's.
# Usage: apidiff.sh PATH-OF-APIDIFF
set -eu

for api in testdata/release-*/api.export; do
	report=$("$1" -m -incompatible "$api" github.com/bucketplane/bucketplane 2>&1) || {
		echo "$report" >&2
		exit 1
	}
	broken=$(echo "$report" | grep -v '^Ignoring internal package ' || true)
	if [ -n "$broken" ]; then
		printf 'These changes would break programs written for %s:\n%s\n' "$api" "$broken" >&2
		exit 1
	fi
done
echo "The API is a compatible extension of every release's."
