#!/bin/sh
# Checks lease.pml with Spin. A sound configuration must be searched to the end
# with no error; a broken one must fail the assertion named for it.
#
#   sh check.sh          every configuration
#   sh check.sh NAME     one, with its counterexample if it has one
set -eu

only=${1:-}
cc=${CC:-cc}
for tool in spin "$cc"; do
	if ! command -v "$tool" >/dev/null 2>&1; then
		echo "check.sh: $tool not found. The model needs Spin 6 and a C compiler:" >&2
		echo "  apt-get install spin gcc    (Debian, Ubuntu)" >&2
		echo "  brew install spin           (macOS)" >&2
		exit 1
	fi
done

model=$(dirname "$0")/lease.pml
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' HUP INT TERM
cp "$model" "$work"
cd "$work"

ran=0
failed=0

row() {
	printf '%-22s %10s %6s %9s  %s\n' "$@"
}

# An "errors: 0" also follows a search that ran out of depth or memory.
exhaustive() {
	grep -q '^Full statespace search' log && grep -q 'errors: 0$' log &&
		! grep -Eq 'Search not completed|depth too small|out of memory|MEMLIM' log
}

# check NAME CONTENDERS FENCES EXPECTED [SWITCH...]
# EXPECTED is "holds", or the assertion that must fail.
check() {
	name=$1 contenders=$2 fences=$3 expected=$4
	shift 4
	[ -z "$only" ] || [ "$only" = "$name" ] || return 0
	[ "$ran" -gt 0 ] || row configuration contenders fences states result
	ran=$((ran + 1))

	defines="-DCONTENDERS=$contenders -DFENCES=$fences"
	for switch; do
		defines="$defines -D$switch"
	done
	# Breadth first, a counterexample is a shortest one.
	build='-O0 -DBFS' buckets=20
	case $expected in
	holds) build=-O2 buckets=25 ;;
	fence_granted_once) defines="$defines -DONLY=1" ;;
	holds_never_overlap) defines="$defines -DONLY=2" ;;
	one_holder_per_fence) defines="$defines -DONLY=3" ;;
	esac

	# -E: running out of fences is not a deadlock. -DNOREDUCE: every step
	# touches shared state, so partial-order reduction has nothing to gain.
	rm -f pan pan.* lease.pml.trail
	# shellcheck disable=SC2086 # the flags are lists of words
	{
		spin "-P$cc -E -x c" $defines -a lease.pml &&
			nice "$cc" $build -w -DSAFETY -DNOREDUCE -DMEMLIM=3500 -o pan pan.c &&
			nice ./pan -E -n -m100000 -w$buckets
	} >log 2>&1 || true

	if [ "$expected" = holds ] && exhaustive; then
		result='exhaustive, 0 errors'
	elif grep -q "assertion violated $expected " log; then
		result="caught: $expected"
	else
		result="FAILED: expected $expected"
		failed=1
		cat log >&2
	fi
	states=$(awk '/states, stored/ { printf "%d", $1 }' log)
	row "$name" "$contenders" "$fences" "${states:--}" "$result"

	if [ -n "$only" ] && [ -f lease.pml.trail ]; then
		# shellcheck disable=SC2086
		spin "-P$cc -E -x c" $defines -t -T -B lease.pml
	fi
}

check lease 3 4 holds
check more-fences 2 5 holds
check wild-clocks 3 5 holds WILD_CLOCKS ONLY=1
check skipping-migration 3 4 holds MIGRATION NO_FLOORS

check moving-migration 3 4 one_holder_per_fence MIGRATION MOVE_WRITER NO_FLOORS
check no-second-listing 3 4 fence_granted_once NO_SECOND_LISTING
check prune-highest 3 4 fence_granted_once PRUNE_HIGHEST
check no-wait-for-lower 3 4 holds_never_overlap NO_WAIT_FOR_LOWER
check highest-only 3 4 holds_never_overlap HIGHEST_ONLY
check release-unchecked 3 4 holds_never_overlap RELEASE_UNCHECKED
check time-from-reply 3 4 holds_never_overlap TIME_FROM_REPLY
check revive 3 4 holds_never_overlap REVIVE

if [ "$ran" -eq 0 ]; then
	echo "check.sh: no configuration is called $only" >&2
	exit 2
fi
exit "$failed"
