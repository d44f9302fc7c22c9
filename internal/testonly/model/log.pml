/*
 * A Spin model of the fenced commit log. check.sh runs it; `make model` runs that.
 *
 * The log is numbered slots, each created once: a writer's seal, its batches of
 * entries, and perhaps its close. A mark holds a snapshot, and lets compaction
 * delete slots below it. That frees their names, so a paused writer can create
 * one again: such a slot is a stray. The true log is the first record that each
 * name ever held. The model keeps it in `truth`, out of the writers' sight.
 *
 * The promises are the assertions that PROMISE makes:
 *   1. An acknowledged entry is in the true log, and the bucket keeps it or a
 *      snapshot that stands for it.
 *   2. An append that is reported as certainly failed is never committed.
 *   3. The fences in the true log never go down.
 *   4. A reader gets the true entries, in order, with no gaps.
 *   5. A read that ends has had all that was committed when it began.
 *   6. A reader never calls the log corrupt, since nothing here damages it.
 *   7. A writer that Confirm passes knows of every slot that was in the true log
 *      when the call began.
 *
 * Bounds. There are WRITERS writers, one reader and SLOTS slots. Writer w has
 * fence w, up to FENCES, so further writers share the highest. Each writer sends
 * one seal: going round again, or reopening, is another writer of equal fence.
 * The reader makes one pass, from any index and at any time, as Entries or as
 * Follow. There is no bound on compactions, polls or lost replies. With CONFIRM,
 * the first writer has one call of Confirm, at any time and beside its appends.
 *
 * Pauses and crashes. Each indivisible step is one request taking effect. A
 * process may wait between two for any length of time, or for ever.
 *
 * Lost replies and late writes. Any create may go unanswered, whether it landed
 * or not. The write that a writer gave up on may land at any later time, and so
 * may a repeat of any write in the true log. That covers copies of slow requests.
 *
 * Abstracted:
 *   - A batch is one entry. A writer's number stands for its nonce and, since it
 *     sends one record for a slot, for that record's hash too.
 *   - Open may take any slot that it can read for the last one. That covers its
 *     search and its catching up, however stale they are.
 *   - One process does all the writers' compacting, and may take any step that
 *     one of them could have sent, however long ago. It may delete right up to
 *     the highest mark, as the code does when two marks share a slot.
 *   - A listing of marks is a snapshot, but with SCAN it goes key by key.
 *
 * Assumed, not checked:
 *   - Create-only is honoured, and a read sees every write that has landed.
 *   - The reader's search for the last slot, through the blocks of keys, finds
 *     one at or after the last that was committed when the read began.
 *   - Following the chain of kept seals finds just those that must stay.
 * Left out: the queue of appends, reading ahead, CatchUp, the contents of snapshots and
 * reading them, Inspect, Open's own report of a missing slot, the note of how
 * far compaction has swept, damage, the look for a moved log, and liveness.
 */

#ifndef WRITERS
#define WRITERS 2
#endif
#ifndef SLOTS
#define SLOTS 5
#endif
#ifndef FENCES
#define FENCES 2
#endif
#if WRITERS < 1 || WRITERS > 3 || SLOTS < 2 || SLOTS > 7
#error "the model has 1 to 3 writers, and 2 to 7 slots"
#endif

/*
 * Switches, given to spin as -DNAME. These change the surroundings:
 *   NO_READER           nobody reads, which leaves room for more writers
 *   SCAN                a listing of marks is a scan in key order
 *   CONFIRM             the first writer has a caller of Confirm
 * These each remove one rule, and must be caught:
 *   MARKS_SORT_DOWN     a scan meets the higher marks first
 *   NO_FENCE_CHECK      Open seals the log after a slot of a higher fence
 *   SEAL_UNCONFIRMED    Open does not list the marks after creating its seal
 *   LOSS_UNCONFIRMED    another's slot makes a failure certain, with no listing
 *   EMPTY_IS_CERTAIN    an empty read-back makes a failure certain
 *   CLOSE_WHEN_FINISHED a writer whose append failed still writes a close
 *   DELETE_BEFORE_MARK  compaction deletes slots before it creates the mark
 *   DELETE_MARKED       compaction deletes the marked slot too
 *   DELETE_SEALS        compaction deletes seals that do not follow a close
 *   NO_CHAIN_CHECK      the reader does not check that a slot follows the last
 *   GAP_UNEXPLAINED     the reader does not list the marks at a missing slot
 *   BREAK_UNEXPLAINED   the reader does not list the marks at a broken chain
 *   NO_SECOND_READ      a missing slot is corrupt as soon as a later one is seen
 *   END_UNCONFIRMED     a read that ends on a seal does not list the marks
 *   ABSENCE_ALWAYS      Confirm believes "absent" after a batch was sent there
 *   EARLIER_BATCH       Confirm takes a batch that was sent before it for proof
 *   EARLIER_READ        Confirm shares a read that was sent before it
 *   CONFIRM_WHEN_ENDED  Confirm passes a writer that is finished or closing
 * ONLY=n keeps just promise n, so that a broken variant is seen to break that one.
 */
#ifndef ONLY
#define ONLY 0
#endif

/* Each promise has a variable, so that Spin names the one that is broken. */
bool acknowledged_is_kept = true, certain_failure_is_true = true, fences_never_fall = true;
bool reads_are_true = true, reads_are_complete = true, never_called_corrupt = true;
bool confirmed_is_current = true;
#define PROMISE(n, name, holds) name = ((ONLY != 0 && ONLY != n) || (holds)); assert(name)

/* ---- Records ---- */

#define SEAL  1
#define BATCH 2
#define CLOSE 3

/* A slot's record is packed into a short, and 0 means that there is none. */
#define WRITER(r)   ((r) & 3)
#define KIND(r)     (((r) >> 2) & 3)
#define PREVIOUS(r) (((r) >> 4) & 3) /* This is the writer of the slot before. */
#define INDEX(r)    ((r) >> 6)       /* This counts the entries up to and including the slot. */
#define BEFORE(r)   (INDEX(r) - (KIND(r) == BATCH))
#define FENCE(w)    ((w) < FENCES -> (w) : FENCES)

/* This is the record of a kind that writer w puts after record r. */
#define SUCCESSOR(r, w, kind) \
	((w) | ((kind) << 2) | (WRITER(r) << 4) | ((INDEX(r) + ((kind) == BATCH)) << 6))

/* ---- The bucket ---- */

short slot[SLOTS + 2];  /* The first and the last element stay empty. */
short truth[SLOTS + 2];
byte length;            /* This is the number of the last true slot. */
byte marks;             /* Bit n is set if slot n has a mark. */

#define MARKED(n) ((marks >> (n)) & 1)
#define HIGHEST   ((marks >= 2) + (marks >= 4) + (marks >= 8) + (marks >= 16) + \
	(marks >= 32) + (marks >= 64) + (marks >= 128))

/* This gives one option of an if or a do for each slot. */
#define FOR_EACH_SLOT(option) option(1) option(2) option(3) option(4) option(5) option(6) option(7)

/* A create takes effect, unless the name is taken. */
inline land(n, r) {
	if
	:: slot[n] == 0 && truth[n] == 0 ->
		slot[n] = r; truth[n] = r; length = n;
		PROMISE(3, fences_never_fall, FENCE(WRITER(r)) >= FENCE(WRITER(truth[n - 1])))
	:: slot[n] == 0 && truth[n] != 0 -> slot[n] = r
	:: else
	fi
}

/* A listing leaves the slot of the highest mark that it saw in `listed`, or 0. */
#if defined(MARKS_SORT_DOWN)
#define SCAN
#define KEY(i) (SLOTS - (i))
#else
#define KEY(i) ((i) + 1)
#endif
inline list_marks() {
#ifdef SCAN
	do
	:: atomic {
		cursor < SLOTS;
		listed = (MARKED(KEY(cursor)) && KEY(cursor) > listed -> KEY(cursor) : listed);
		cursor++
	}
	:: atomic { cursor == SLOTS -> cursor = 0; break }
	od
#else
	listed = HIGHEST
#endif
}

/* ---- Writers ---- */

/* This is what the first writer's Confirm can see of it. */
#ifdef CONFIRM
byte known;  /* This is its last slot that it knows to be committed, or 0 before it is open. */
byte sent;   /* This is the slot of the last batch that it has sent. */
bool ended;  /* It is finished, or closing. */
#define SHOW(variable, value) variable = (me == 1 -> value : variable)
#else
#define SHOW(variable, value) skip
#endif

/* The writer prepares the record that follows the one it has. */
#define PREPARE(kind) ours = SUCCESSOR(ours, me, kind); number++

#ifdef NO_FENCE_CHECK
#define MAY_OPEN(r) true
#else
#define MAY_OPEN(r) (FENCE(me) >= FENCE(WRITER(r)))
#endif
#define OPEN_AFTER(n) :: n < SLOTS && slot[n] != 0 && MAY_OPEN(slot[n]) -> ours = slot[n]; number = n

active [WRITERS] proctype writer() {
	byte me = _pid + 1, number, listed, cursor;
	short ours;   /* This is the record that is being sent for slot `number`. */
	bool certain; /* The caller has been told that the append certainly failed. */

	atomic {
		if
		:: true /* The writer found the log empty. */
		FOR_EACH_SLOT(OPEN_AFTER)
		fi;
		PREPARE(SEAL)
	}

create:
	if
	:: atomic { slot[number] == 0 -> land(number, ours); goto created }
	:: d_step { slot[number] == 0 -> land(number, ours) } /* The reply is lost. */
	:: true /* The name is taken, or the write is still on its way. */
	fi;

	/* The store did not say that it created the slot, so the writer reads it back. */
	if
	:: atomic { slot[number] == ours -> goto created }
	:: slot[number] != ours && slot[number] != 0 && KIND(ours) == BATCH ->
#ifndef LOSS_UNCONFIRMED
		list_marks();
#endif
		atomic {
			certain = listed <= number; listed = 0;
			PROMISE(2, certain_failure_is_true, !certain || truth[number] != ours)
		}
#ifdef EMPTY_IS_CERTAIN
	:: d_step { slot[number] == 0 && KIND(ours) == BATCH -> certain = true }
#endif
	:: true /* The read finds nothing of use, or fails. */
	fi;

	/* The writer is finished, but its last write may still land. */
#ifdef CONFIRM
	SHOW(ended, true);
#endif
#ifdef CLOSE_WHEN_FINISHED
	d_step {
		KIND(ours) == BATCH;
		land(number, (me | (CLOSE << 2) | (me << 4) | (BEFORE(ours) << 6)))
	}
#endif
	do
	:: d_step {
		slot[number] == 0;
		land(number, ours);
		PROMISE(2, certain_failure_is_true, !certain || truth[number] != ours)
	}
	od;

created:
#ifndef SEAL_UNCONFIRMED
	if
	:: KIND(ours) == SEAL -> list_marks()
	:: else
	fi;
#endif
	atomic {
		/* If this is a batch, it is acknowledged now. */
		PROMISE(1, acknowledged_is_kept, KIND(ours) != BATCH || truth[number] == ours);
		if
		:: KIND(ours) != CLOSE && listed < number && number < SLOTS ->
			listed = 0;
#ifdef CONFIRM
			SHOW(known, number);
			goto idle
		:: else -> ours = 0; number = 0; listed = 0; goto stopped
		fi
	}

idle:
	atomic {
		if
		:: true ->
#endif
			if
			:: PREPARE(BATCH); SHOW(sent, number)
			:: PREPARE(CLOSE); SHOW(ended, true)
			fi;
			goto create
		:: else -> ours = 0; number = 0; listed = 0
		fi
	}
#ifdef CONFIRM
stopped:
	skip
#endif
}

/* ---- Confirm ---- */

#ifdef CONFIRM
bool calling;     /* The call has begun. */
byte length_then; /* This is the length of the true log when it began. */
byte batch_then;  /* Only the commit of a batch above this one is proof. */

#ifdef CONFIRM_WHEN_ENDED
#define USABLE true
#else
#define USABLE (!ended)
#endif
#ifdef ABSENCE_ALWAYS
#define READ_COUNTS(n) true
#else
#define READ_COUNTS(n) (sent < (n))
#endif
#ifdef EARLIER_READ
#define MAY_SHARE calling
#else
#define MAY_SHARE ours
#endif

active proctype confirm() {
	atomic {
		known > 0;
		calling = true;
		length_then = length;
#ifdef EARLIER_BATCH
		batch_then = known
#else
		batch_then = (sent > known -> sent : known)
#endif
	}
	atomic { USABLE && known > batch_then -> PROMISE(7, confirmed_is_current, known >= length_then) }
}

/* An idle writer reads its next slot, for our call or for any other. */
active proctype next_slot_reader() {
	byte asked;
	bool ours, absent;
	do
	:: atomic { known > 0 && READ_COUNTS(known + 1) -> asked = known + 1; ours = calling };
		absent = slot[asked] == 0;
		atomic {
			PROMISE(7, confirmed_is_current, !(absent && USABLE && READ_COUNTS(asked) && MAY_SHARE) || known >= length_then);
			asked = 0; ours = false; absent = false
		}
	od
}
#endif

/* ---- Compaction, and repeated writes ---- */

#ifdef DELETE_SEALS
#define STAYS(n) false
#else
#define STAYS(n) (KIND(truth[n]) == SEAL && KIND(truth[n - 1]) != CLOSE)
#endif

#if defined(DELETE_BEFORE_MARK)
#define MAY_DELETE(n) (n < length && KIND(truth[length]) == BATCH)
#elif defined(DELETE_MARKED)
#define MAY_DELETE(n) (n <= HIGHEST)
#else
#define MAY_DELETE(n) (n < HIGHEST)
#endif

/*
 * Only a scan can see any mark but the highest. Without one, a new mark replaces
 * the old at once, which saves states.
 */
#ifdef SCAN
#define MARK(n) \
	:: d_step { n <= SLOTS && KIND(truth[n]) == BATCH && !MARKED(n) -> marks = marks | (1 << n) } \
	:: d_step { MARKED(n) && n < HIGHEST -> marks = marks & ~(1 << n) }
#else
#define MARK(n) :: d_step { n <= SLOTS && KIND(truth[n]) == BATCH && n > HIGHEST -> marks = 1 << n }
#endif

#define DELETE(n) :: d_step { n <= SLOTS && slot[n] != 0 && MAY_DELETE(n) && !STAYS(n) -> slot[n] = 0; \
	PROMISE(1, acknowledged_is_kept, KIND(truth[n]) != BATCH || n <= HIGHEST) }
#define REPEAT(n) :: d_step { n <= length && slot[n] == 0 -> slot[n] = truth[n] }

active proctype background() {
	do
	FOR_EACH_SLOT(MARK)
	FOR_EACH_SLOT(DELETE)
	FOR_EACH_SLOT(REPEAT)
	od
}

/* ---- The reader ---- */

#ifdef NO_CHAIN_CHECK
#define FOLLOWS(r) true
#else
#define FOLLOWS(r) (PREVIOUS(r) == WRITER(previous) && BEFORE(r) == INDEX(previous))
#endif
#define FITS(r) (previous == 0 -> BEFORE(r) <= after : FOLLOWS(r))

/* The caller may have any entries that are committed. */
#define HAVE_THROUGH(n) :: n <= length && KIND(truth[n]) == BATCH -> after = INDEX(truth[n])

/* The search for a place stops at a slot that is early enough, or may have been freed. */
#define START_AT(n) :: n == 1 || (n <= length && (n < HIGHEST || BEFORE(slot[n]) <= after)) -> number = n

#ifndef NO_READER
active proctype reader() {
	byte after;   /* This is the last index that the caller has. */
	byte last;    /* This slot is known to have been created. Entries ends with it. */
	byte number, listed, cursor;
	short previous;
	bool follow;

	atomic {
		if
		:: true
		FOR_EACH_SLOT(HAVE_THROUGH)
		fi;
		if
		FOR_EACH_SLOT(START_AT)
		fi;
		last = length;
		if
		:: follow = true
		:: length > 0
		fi
	}

read:
	atomic {
		if
		:: slot[number] != 0 && FITS(slot[number]) ->
			previous = slot[number];
			if
			:: INDEX(previous) > after ->
				PROMISE(4, reads_are_true, previous == truth[number] && INDEX(previous) == after + 1);
				after = INDEX(previous)
			:: else
			fi;
			if
			:: follow || number < last -> number++; goto read
			:: else -> goto at_end
			fi
		:: slot[number] != 0 && !FITS(slot[number]) -> previous = 0; after = 0; last = 0; goto at_break
		:: slot[number] == 0 -> goto at_gap
		fi
	}

at_gap:
#ifndef GAP_UNEXPLAINED
	list_marks();
#endif
	atomic {
		if
		:: number < listed -> goto done /* Compaction has left the reader behind. */
		:: else
		fi;
		PROMISE(6, never_called_corrupt, number > last);
		/* The follower looks for a later slot, and then reads this one again. */
		if
		:: listed == number || length > number ->
#ifdef NO_SECOND_READ
			PROMISE(6, never_called_corrupt, false);
#endif
			last = number
		:: true
		fi;
		listed = 0;
		goto read
	}

at_break:
#ifndef BREAK_UNEXPLAINED
	list_marks();
#endif
	atomic { PROMISE(6, never_called_corrupt, number - 1 < listed); goto done }

at_end:
#ifndef END_UNCONFIRMED
	if
	:: KIND(previous) == SEAL -> list_marks()
	:: else
	fi;
#endif
	atomic { PROMISE(5, reads_are_complete, last < listed || after >= INDEX(truth[last])); goto done }

done:
	atomic { after = 0; last = 0; number = 0; listed = 0; previous = 0; follow = false }
}
#endif
