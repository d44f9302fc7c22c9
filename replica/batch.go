package replica

// batch is what a leader does with its queue of proposals next.
type batch struct {
	send     []*proposal          // in one append, unless it is a single command of several pieces
	answered map[*proposal]answer // those whose key has been applied already
	wait     []*proposal          // the rest, in order
}

// nextBatch decides on a queue. keys must stand for everything that has been committed, or can
// still be: it is called between one writer's appends, each of which has been applied. So the
// only keys in flight are those of this batch, and a duplicate of one waits to be decided again.
func nextBatch(queue []*proposal, keys *keyTable, l limits) batch {
	var b batch
	inFlight := map[digest]bool{}
	room := l.batch
	for i, p := range queue {
		if p.key != nil {
			if record, applied := keys.find(*p.key); applied {
				b.answer(p, record.answerFor(p.digest))
				continue
			}
			if inFlight[*p.key] {
				b.wait = append(b.wait, p)
				continue
			}
			inFlight[*p.key] = true
		}

		// A large command's pieces must be in a row, so it goes alone.
		size := entryOverhead + len(p.command)
		if len(p.command) > l.piece {
			size = l.batch
		}
		if size > room {
			b.wait = append(b.wait, queue[i:]...)
			break
		}
		room -= size
		b.send = append(b.send, p)
	}
	return b
}

func (b *batch) answer(p *proposal, a answer) {
	if b.answered == nil {
		b.answered = map[*proposal]answer{}
	}
	b.answered[p] = a
}
