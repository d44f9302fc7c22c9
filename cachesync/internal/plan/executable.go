package plan

import "github.com/bucketplane/bucketplane/internal/index"

// The executable bit is compared with the base as the bytes are, but on its own, and it lives
// in the entry alone. It has two values, so it cannot conflict.

// userChangedBit reports whether a file's bit is another than at the last sync.
func (p *Plan) userChangedBit(s *Step) bool {
	return p.keepsBit && !s.Held && s.Local.Exists() && s.Local.Executable != s.Base.Executable
}

// BitToPull returns the bit that the file gets, or none if it keeps its own.
func (p *Plan) BitToPull(s *Step) index.Bit {
	bit := s.Entry.Executable.Or(s.Base.Executable)
	if bit != s.Base.Executable || (bit && !s.Local.Exists()) || (p.Goal == Restore && s.Entry.Executable != index.NoBit) {
		return index.BitOf(bit)
	}
	return index.NoBit
}

// BitToPush returns the bit that the entry gets, or none if it keeps its own. The step must have
// been carried out.
func (p *Plan) BitToPush(s *Step) index.Bit {
	switch {
	case p.Goal == Push && p.userChangedBit(s) && s.Base.SHA256 == s.Local.SHA256:
		return index.BitOf(s.Local.Executable)
	case s.Base.Executable && s.Entry.Executable == index.NoBit: // a writer that knows no bit has dropped it
		return index.BitSet
	}
	return index.NoBit
}

// CarriesBitAlone reports whether a file whose bytes stay where they are has a bit to carry over.
func (p *Plan) CarriesBitAlone(s *Step) bool {
	if p.Goal == Push {
		return p.userChangedBit(s) && s.Object.Exists() && s.Entry.Executable.Or(false) != s.Local.Executable
	}
	return p.keepsBit && !s.Held && s.Local.Exists() && p.BitToPull(s).Or(s.Local.Executable) != s.Local.Executable
}
