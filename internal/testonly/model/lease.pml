/*
 * A Spin model of the writer lease. check.sh runs it; `make model` runs that.
 *
 * The promises are the assertions in check_promises:
 *   1. Each fence is granted once.
 *   2. A hold's time ends before another hold is granted.
 *
 * Bounds. CONTENDERS processes run at once, and fences go up to FENCES. There
 * is no bound on attempts, crashes, renewals or lost replies.
 *
 * Pauses and crashes. Each STEP is one request taking effect, or one local
 * decision, and a contender may wait for any length of time between two. It
 * may also abandon its attempt anywhere. That one step stands for a crash, an
 * error, giving way, a lost hold and an ended context: none writes anything.
 *
 * Lost replies. Sending a write, its landing and the sender's learning of it
 * are separate steps. A write may land at any time after it was sent,
 * more than once, or never, even when the sender is gone.
 *
 * Time. There are no clocks, so every choice of TTLs is covered. A contender
 * has two stopwatches, each one TTL long, and the model tracks only whether
 * each started before or after the last write to its fence landed. Anyone may
 * find any fence expired at any moment, meaning that its TTL has passed since
 * that write. The only law of time is that a stopwatch which started before
 * that write has then run out too; one that started after it runs on. Whether
 * that ends the hold depends on the protocol: see TIME_FROM_REPLY and REVIVE.
 *
 * Floors. A contender may choose any fence above the highest key. That is how a
 * higher fence gets created beside a live lower one: with NO_FLOORS, removing
 * the wait for lower fences goes unnoticed.
 *
 * Assumed, not checked:
 *   - A verdict of "expired" is true. The arithmetic behind it (Record.Age,
 *     watching unchanged records, clock rates, the margin) is not modelled.
 *   - Create-only is honoured, and a listing is a snapshot.
 *   - A heartbeat is a write to its fence, not a key of its own: listings do
 *     not show it, and one with another nonce has no effect.
 * Left out: the look for moved records and its placeholder fence,
 * unreadable records, swamp's own contenders, and liveness.
 */

#ifndef CONTENDERS
#define CONTENDERS 3
#endif
#ifndef FENCES
#define FENCES 4
#endif
#if CONTENDERS < 2 || CONTENDERS > 3 || FENCES > 6
#error "the model has 2 or 3 contenders, and at most 6 fences"
#endif

/*
 * Switches, given to spin as -DNAME. These change the surroundings:
 *   NO_FLOORS           no contender has a Floor
 *   WILD_CLOCKS         every fence looks expired at once, no hold's time ever
 *                       runs out, and anyone may force a release: only promise
 *                       1 is owed here
 *   MIGRATION           a namespace adopts the root's control records
 * These each remove one rule, and must be caught:
 *   MOVE_WRITER         the migration does not skip writer/
 *   NO_SECOND_LISTING   a confirmed create is granted at once
 *   PRUNE_HIGHEST       releasing also prunes the holder's own fence
 *   NO_WAIT_FOR_LOWER   the second listing looks only for higher fences
 *   HIGHEST_ONLY        of the other fences, only the highest must expire
 *   RELEASE_UNCHECKED   a fence is marked released before it passed the checks
 *   TIME_FROM_REPLY     a hold's time counts from the reply, not the sending
 *   REVIVE              a renewal counts even after the deadline
 * ONLY=n keeps just one assertion of check_promises, so that a broken variant
 * is seen to break that one.
 */
#ifndef ONLY
#define ONLY 0
#endif

/* A set of fences is a byte, with bit f for fence f. */
#define BIT(f)      (1 << (f))
#define HAS(s, f)   (((s) & BIT(f)) != 0)
#define UP_TO(f)    (BIT((f) + 1) - 1)
#define HIGHEST(s)  (((s) >= 2) + ((s) >= 4) + ((s) >= 8) + ((s) >= 16) + ((s) >= 32) + ((s) >= 64))

/* An option of a do loop: one indivisible step. */
#define STEP(guard, action) :: d_step { guard -> action; sort_contenders() }

/* One such option for each fence. */
#define FOR_FENCE(action, f) STEP(f <= FENCES && CAN_##action(f), action(f))
#define FOR_EACH_FENCE(action) \
	FOR_FENCE(action, 1) FOR_FENCE(action, 2) FOR_FENCE(action, 3) \
	FOR_FENCE(action, 4) FOR_FENCE(action, 5) FOR_FENCE(action, 6)

/* ---- The bucket ---- */

byte fences;       /* the writer/fence-N keys */
byte marks;        /* the writer/released-N keys */
byte marks_sent;   /* release marks that were sent, and so may land */
byte prune_below;  /* deletes of the records below this were sent */

#define HIGHEST_KEY HIGHEST(fences | marks)
#define UNRELEASED  (fences & ~UP_TO(HIGHEST(marks)))

/* Which of the unreleased fences s a contender must see expired. */
#if defined(WILD_CLOCKS)
#define MUST_EXPIRE(s) 0
#elif defined(HIGHEST_ONLY)
#define MUST_EXPIRE(s) ((s) & BIT(HIGHEST(s)))
#else
#define MUST_EXPIRE(s) (s)
#endif

/* ---- The contenders ---- */

mtype = {
	CREATING,  /* made the first listing; creates once what it showed is over */
	WAITING,   /* made the second listing; waits out lower fences */
	HOLDING
};
#define IDLE 0

/* A stopwatch, relative to the last write that landed on its owner's fence. */
#define OFF    0
#define AFTER  1
#define BEFORE 2
#define OUT    3

typedef Attempt {
	mtype phase;
	byte fence;
	byte awaited;           /* fences that it has yet to see over */
	byte seen;              /* fences that it waited out before the create */
	unsigned ours : 1;      /* the record of its fence carries its nonce */
	unsigned sent : 2;      /* stopwatch from sending the write in progress */
	unsigned deadline : 2   /* stopwatch from sending the last good write */
};
Attempt c[CONTENDERS];
#define me c[_pid]

#define LIVE(p)    (c[p].phase == HOLDING && c[p].deadline != OUT)
#define IN_TIME    (me.deadline != OUT)
#define HAS_LANDED (me.sent == BEFORE || me.sent == OUT)
#define RENEWS     (me.phase == WAITING || me.phase == HOLDING)
#define UNOPPOSED  (HIGHEST_KEY <= me.fence && !HAS(marks, me.fence))

/* Every for loop leaves this value behind, so the counter adds no states. */
byte i = CONTENDERS;

/* Its records stay, under a nonce that no later attempt has. */
inline end_attempt(a) {
	a.phase = IDLE; a.fence = 0; a.awaited = 0; a.seen = 0;
	a.ours = false; a.sent = OFF; a.deadline = OFF
}

/*
 * Contenders are all alike and keep their whole state in c, so states that
 * differ only in its order are the same. Sorting c after each step stores one
 * of them instead of six. Traces therefore name contenders by their fences.
 */
byte spare;
#define RANK(a) (a.phase << 24 | a.fence << 21 | a.awaited << 13 | a.seen << 5 | \
	a.ours << 4 | a.sent << 2 | a.deadline)
#define SWAP(x, y) spare = x; x = y; y = spare

inline order(a, b) {
	if
	:: RANK(a) > RANK(b) ->
		SWAP(a.phase, b.phase); SWAP(a.fence, b.fence);
		SWAP(a.awaited, b.awaited); SWAP(a.seen, b.seen); SWAP(a.ours, b.ours);
		SWAP(a.sent, b.sent); SWAP(a.deadline, b.deadline)
	:: else
	fi
}

inline sort_contenders() {
	order(c[0], c[1]);
#if CONTENDERS == 3
	order(c[1], c[2]);
	order(c[0], c[1]);
#endif
	spare = 0
}

/* ---- Time ---- */

#define MOVE(watch, from, to) watch = (watch == from -> to : watch)

/* A write with this contender's nonce lands on its fence. */
inline landed() {
	MOVE(me.sent, AFTER, BEFORE);
	MOVE(me.deadline, AFTER, BEFORE)
}

/* Fence f's TTL has passed since the last write to it landed. */
inline ttl_passes(f) {
	for (i : 0 .. CONTENDERS - 1) {
		if
		:: c[i].fence == f && c[i].ours ->
			MOVE(c[i].sent, BEFORE, OUT);
			MOVE(c[i].deadline, BEFORE, OUT)
		:: else
		fi
#ifndef REVIVE
		/*
		 * A hold whose time ran out is never returned, renewed or marked
		 * released. All that it can do is give up, so it does that now.
		 */
		if
		:: c[i].deadline == OUT || c[i].sent == OUT -> end_attempt(c[i])
		:: else
		fi
#endif
	}
}

/* The write in progress becomes the last good write. */
inline count_write() {
#ifdef TIME_FROM_REPLY
	me.deadline = AFTER;
#else
	me.deadline = me.sent;
#endif
	me.sent = OFF
}

/* ---- The promises ---- */

/* The protocol reads none of these. */
byte granted;  /* every fence ever granted */
bool fence_granted_once = true, holds_never_overlap = true, one_holder_per_fence = true;

/* Runs as this contender is granted its fence. */
inline check_promises() {
	fence_granted_once = !HAS(granted, me.fence);
	holds_never_overlap = true;
	one_holder_per_fence = true;
	for (i : 0 .. CONTENDERS - 1) {
		if
		:: LIVE(i) ->
			holds_never_overlap = false;
			one_holder_per_fence = one_holder_per_fence && c[i].fence != me.fence
		:: else
		fi
	}
#if ONLY == 0 || ONLY == 1
	assert(fence_granted_once);
	granted = granted | BIT(me.fence);
#endif
#if ONLY == 0 || ONLY == 2
	assert(holds_never_overlap);
#endif
#if ONLY == 3
	assert(one_holder_per_fence);  /* both promises broken at once */
#endif
}

/* ---- The protocol ---- */

inline prune(below) {
	prune_below = (below > prune_below -> below : prune_below)
}

/*
 * Ask the floor and list. The fence is max(highest key, floor) + 1, and a floor
 * may be any number. Idle contenders sort first, so only c[0] need start.
 */
#ifdef NO_FLOORS
#define CAN_start(f) (_pid == 0 && me.phase == IDLE && f == HIGHEST_KEY + 1)
#else
#define CAN_start(f) (_pid == 0 && me.phase == IDLE && f > HIGHEST_KEY)
#endif
inline start(f) {
	printf("a contender lists, and chooses fence %d\n", f);
	me.phase = CREATING;
	me.fence = f;
	me.awaited = MUST_EXPIRE(UNRELEASED);
	me.seen = me.awaited;
	me.sent = AFTER  /* until the create lands, it is no matter when it was sent */
}

#define CAN_see_expired(f) (HAS(me.awaited, f) && HAS(fences, f))
inline see_expired(f) {
	printf("%d sees fence %d expired\n", me.fence, f);
	me.awaited = me.awaited & ~BIT(f);
	ttl_passes(f)
}

/* Pruned, or at or below a release mark. */
#define CAN_see_over(f) (HAS(me.awaited, f) && !HAS(UNRELEASED, f))
inline see_over(f) {
	printf("%d sees fence %d released or gone\n", me.fence, f);
	me.awaited = me.awaited & ~BIT(f)
}

/* The create lands. After pruning, a late copy of it may land again. */
#define CAN_create (((me.phase == CREATING && me.awaited == 0) || RENEWS) && !HAS(fences, me.fence))
inline create() {
	printf("%d's create lands\n", me.fence);
	fences = fences | BIT(me.fence);
	me.ours = true;
	landed()
}

/*
 * The reply arrives, or is lost and the nonce is read back; then comes the
 * second listing. A contender that it shows to be opposed can only give up.
 */
#define CREATED (me.phase == CREATING && HAS_LANDED)
#ifdef NO_SECOND_LISTING
#define CAN_confirm CREATED
#else
#define CAN_confirm (CREATED && UNOPPOSED)
#endif
inline confirm() {
	printf("%d confirms its fence\n", me.fence);
	count_write();
#if !defined(NO_SECOND_LISTING) && !defined(NO_WAIT_FOR_LOWER)
	me.awaited = MUST_EXPIRE(UNRELEASED & ~BIT(me.fence)) & ~me.seen;
#endif
	me.seen = 0;
	me.phase = WAITING
}

#define CAN_grant (me.phase == WAITING && me.awaited == 0 && IN_TIME)
inline grant() {
	printf("%d is granted\n", me.fence);
	check_promises();
	me.phase = HOLDING;
	prune(me.fence - 1)
}

/*
 * A renewal's listing and its read of the fence take effect as it is sent, the
 * order in which they notice least. One that fails stays unanswered, or gives
 * place to the next. Any heartbeat may land late.
 */
#define CAN_send_renewal (RENEWS && UNOPPOSED && me.ours && me.sent != AFTER)
inline send_renewal() {
	printf("%d sends a renewal\n", me.fence);
	me.sent = AFTER
}

#define CAN_land_heartbeat (RENEWS && me.ours && (me.sent == AFTER || me.deadline == AFTER))
inline land_heartbeat() {
	printf("%d's heartbeat lands\n", me.fence);
	landed()
}

#ifdef REVIVE
#define CAN_count_renewal (RENEWS && HAS_LANDED)
#else
#define CAN_count_renewal (RENEWS && HAS_LANDED && IN_TIME)
#endif
inline count_renewal() {
	printf("%d's renewal counts\n", me.fence);
	count_write()
}

/* Release ends the hold, then sends the mark. */
#ifdef RELEASE_UNCHECKED
#define CAN_release ((CREATED || RENEWS) && IN_TIME)
#else
#define CAN_release LIVE(_pid)
#endif
inline release() {
	printf("%d releases\n", me.fence);
#ifndef WILD_CLOCKS
	marks_sent = marks_sent | BIT(me.fence);
#endif
#ifdef PRUNE_HIGHEST
	prune(me.fence + 1);
#endif
	end_attempt(me)
}

#define CAN_abandon (me.phase != IDLE)
inline abandon() {
	printf("%d crashes or gives up\n", me.fence);
	end_attempt(me)
}

active [CONTENDERS] proctype Contender() {
	do
	FOR_EACH_FENCE(start)
	FOR_EACH_FENCE(see_expired)
	FOR_EACH_FENCE(see_over)
	STEP(CAN_create, create())
	STEP(CAN_confirm, confirm())
	STEP(CAN_grant, grant())
	STEP(CAN_send_renewal, send_renewal())
	STEP(CAN_land_heartbeat, land_heartbeat())
	STEP(CAN_count_renewal, count_renewal())
	STEP(CAN_release, release())
	STEP(CAN_abandon, abandon())
	od
}

/* ---- Writes that land with nobody waiting for the reply ---- */

inline remove_fence(f) {
	for (i : 0 .. CONTENDERS - 1) {
		c[i].ours = c[i].ours && c[i].fence != f
	}
	fences = fences & ~BIT(f)
}

/*
 * The create of an abandoned attempt. No record of the sending is kept: any
 * fence that an attempt could have chosen may appear.
 */
#ifdef NO_FLOORS
#define CAN_late_create(f) (!HAS(fences, f) && f <= HIGHEST_KEY + 1)
#else
#define CAN_late_create(f) (!HAS(fences, f))
#endif
inline late_create(f) {
	printf("an abandoned create of fence %d lands\n", f);
	fences = fences | BIT(f)
}

#ifdef WILD_CLOCKS
#define CAN_land_mark(f) (f <= HIGHEST_KEY && !HAS(marks, f))
#else
#define CAN_land_mark(f) (HAS(marks_sent, f) && !HAS(marks, f))
#endif
inline land_mark(f) {
	printf("the release mark of fence %d lands\n", f);
	marks = marks | BIT(f)
}

#define CAN_prune_fence(f) (f < prune_below && HAS(fences, f))
inline prune_fence(f) {
	printf("fence %d is pruned\n", f);
	remove_fence(f)
}

#define CAN_prune_mark(f) (f < prune_below && HAS(marks, f))
inline prune_mark(f) {
	printf("the release mark of fence %d is pruned\n", f);
	marks = marks & ~BIT(f)
}

active proctype Bucket() {
	do
	FOR_EACH_FENCE(late_create)
	FOR_EACH_FENCE(land_mark)
	FOR_EACH_FENCE(prune_fence)
	FOR_EACH_FENCE(prune_mark)
	od
}

/* ---- The migration ---- */

#ifdef MIGRATION
/*
 * It takes records off the root one by one, at any time. No contender looks in
 * a namespace, so the copies there are not modelled.
 */
#ifdef MOVE_WRITER
#define SKIPS_WRITER false
#else
#define SKIPS_WRITER true
#endif

bool ordinary_record = true;

#define CAN_move_fence(f) (!SKIPS_WRITER && HAS(fences, f))
inline move_fence(f) {
	printf("the migration moves fence %d\n", f);
	remove_fence(f)
}

#define CAN_move_mark(f) (!SKIPS_WRITER && HAS(marks, f))
inline move_mark(f) {
	printf("the migration moves the release mark of fence %d\n", f);
	marks = marks & ~BIT(f)
}

active proctype Migration() {
	do
	STEP(ordinary_record, ordinary_record = false)
	FOR_EACH_FENCE(move_fence)
	FOR_EACH_FENCE(move_mark)
	od
}
#endif
