#!/bin/sh
# Checks lease.pml and log.pml with Spin. A sound configuration must be searched
# to the end with no error; a broken one must fail the assertion named for it.
#
#   sh check.sh          every configuration
#   sh check.sh FILE     those of one model, such as log.pml
#   sh check.sh NAME     one, with its counterexample if it has one
set -eu

only=${1:-}
cc=${CC:-cc}
for tool in spin "$cc"; do
	if ! command -v "$tool" >/dev/null 2>&1; then
		echo "check.sh: $tool not found. The models need Spin 6 and a C compiler:" >&2
		echo "  apt-get install spin gcc    (Debian, Ubuntu)" >&2
		echo "  brew install spin           (macOS)" >&2
		exit 1
	fi
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' HUP INT TERM
cp "$(dirname "$0")"/*.pml "$work"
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

# model FILE BOUND BOUND
# The checks that follow are of this model, and give values to these two bounds.
model() {
	file=$1 first_bound=$2 second_bound=$3 headed=
}

# check NAME BOUND BOUND EXPECTED [SWITCH...]
# EXPECTED is "holds", or the assertion that must fail.
check() {
	name=$1 first=$2 second=$3 expected=$4
	shift 4
	[ -z "$only" ] || [ "$only" = "$file" ] || [ "$only" = "$name" ] || return 0
	[ -n "$headed" ] || row "$file" "$first_bound" "$second_bound" states result
	headed=1
	ran=$((ran + 1))

	defines="-D$first_bound=$first -D$second_bound=$second"
	for switch; do
		defines="$defines -D$switch"
	done
	# Breadth first, a counterexample is a shortest one.
	build='-O0 -DBFS' buckets=20
	case $expected in
	holds) build=-O2 buckets=25 ;;
	fence_granted_once | acknowledged_is_kept) defines="$defines -DONLY=1" ;;
	holds_never_overlap | certain_failure_is_true) defines="$defines -DONLY=2" ;;
	one_holder_per_fence | fences_never_fall) defines="$defines -DONLY=3" ;;
	reads_are_true) defines="$defines -DONLY=4" ;;
	reads_are_complete) defines="$defines -DONLY=5" ;;
	never_called_corrupt) defines="$defines -DONLY=6" ;;
	confirmed_is_current) defines="$defines -DONLY=7" ;;
	esac

	# -E: running out of fences or slots is not a deadlock. -DNOREDUCE: every step
	# touches shared state, so partial-order reduction has nothing to gain.
	rm -f pan pan.* "$file.trail"
	# shellcheck disable=SC2086 # the flags are lists of words
	{
		spin "-P$cc -E -x c" $defines -a "$file" &&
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
	row "$name" "$first" "$second" "${states:--}" "$result"

	if [ "$only" = "$name" ] && [ -f "$file.trail" ]; then
		# shellcheck disable=SC2086
		spin "-P$cc -E -x c" $defines -t -T -B "$file"
	fi
}

model lease.pml CONTENDERS FENCES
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

model log.pml WRITERS SLOTS
check log 2 5 holds
check equal-fences 2 4 holds FENCES=1
check three-writers 3 5 holds NO_READER
check scanning-reader 1 4 holds SCAN
check scanning-writers 2 4 holds SCAN NO_READER
check confirm 2 5 holds CONFIRM NO_READER

check marks-sort-down 1 4 never_called_corrupt MARKS_SORT_DOWN
check no-fence-check 2 4 fences_never_fall NO_FENCE_CHECK NO_READER
check seal-unconfirmed 2 4 acknowledged_is_kept SEAL_UNCONFIRMED NO_READER
check loss-unconfirmed 3 4 certain_failure_is_true LOSS_UNCONFIRMED NO_READER
check empty-is-certain 2 4 certain_failure_is_true EMPTY_IS_CERTAIN NO_READER
check close-when-finished 2 4 reads_are_true CLOSE_WHEN_FINISHED
check delete-before-mark 2 4 acknowledged_is_kept DELETE_BEFORE_MARK NO_READER
check delete-marked 2 4 never_called_corrupt DELETE_MARKED
check delete-seals 2 4 acknowledged_is_kept DELETE_SEALS NO_READER
check no-chain-check 2 4 reads_are_true NO_CHAIN_CHECK
check gap-unexplained 2 4 never_called_corrupt GAP_UNEXPLAINED
check break-unexplained 2 4 never_called_corrupt BREAK_UNEXPLAINED
check no-second-read 2 4 never_called_corrupt NO_SECOND_READ
check end-unconfirmed 2 4 reads_are_complete END_UNCONFIRMED
check absence-always 2 5 confirmed_is_current CONFIRM ABSENCE_ALWAYS NO_READER
check earlier-batch 2 5 confirmed_is_current CONFIRM EARLIER_BATCH NO_READER
check earlier-read 2 5 confirmed_is_current CONFIRM EARLIER_READ NO_READER
check confirm-when-ended 2 5 confirmed_is_current CONFIRM CONFIRM_WHEN_ENDED NO_READER

if [ "$ran" -eq 0 ]; then
	echo "check.sh: no configuration is called $only" >&2
	exit 2
fi
exit "$failed"
