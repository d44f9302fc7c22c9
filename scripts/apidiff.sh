#!/bin/sh
# Fails unless the exported API is a compatible extension of the first release's.
# Usage: apidiff.sh PATH-OF-APIDIFF
set -eu

report=$("$1" -m -incompatible testdata/release-1/api.export github.com/bucketplane/bucketplane 2>&1) || {
	echo "$report" >&2
	exit 1
}
broken=$(echo "$report" | grep -v '^Ignoring internal package ' || true)
if [ -n "$broken" ]; then
	printf 'These changes would break programs written for the release:\n%s\n' "$broken" >&2
	exit 1
fi
echo "The API is a compatible extension of the release's."
