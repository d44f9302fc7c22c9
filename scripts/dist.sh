#!/bin/sh
# Builds an archive of the command for each platform, and their checksums, in dist/.
# Usage: dist.sh VERSION OS/ARCH...
set -eu
version=$1
shift

rm -rf dist
mkdir dist
for platform in "$@"; do
	os=${platform%/*} arch=${platform#*/}
	name=bucketplane_${version}_${os}_${arch}
	mkdir "dist/$name"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -o "dist/$name/" \
		-ldflags "-s -w -X github.com/bucketplane/bucketplane/internal/version.stamped=$version" ./cmd/bucketplane
	cp -R README.md CHANGELOG.md CONTRIBUTING.md docs "dist/$name"
	if [ "$os" = windows ]; then
		(cd dist && python3 -m zipfile -c "$name.zip" "$name")
	else
		tar -C dist -czf "dist/$name.tar.gz" "$name"
	fi
	rm -r "dist/$name"
done

cd dist
if command -v sha256sum >/dev/null; then sum=sha256sum; else sum="shasum -a 256"; fi
$sum bucketplane_* >SHA256SUMS
cat SHA256SUMS
