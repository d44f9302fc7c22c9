package index

import "encoding/json"

// Bit is an entry's executable bit, spelt as it is stored.
type Bit string

// An entry that swamp or the first release wrote has no bit, and nor has one for a file
// that was never executable.
const (
	NoBit    Bit = ""
	BitSet   Bit = "true"
	BitClear Bit = "false"
)

// BitOf returns the bit of a file that is executable, or is not.
func BitOf(executable bool) Bit {
	if executable {
		return BitSet
	}
	return BitClear
}

// Or returns the bit if there is one, and otherwise the fallback.
func (b Bit) Or(fallback bool) bool { return b == BitSet || (b == NoBit && fallback) }

// parseBit takes any value but true and false for another writer's field.
func parseBit(stored json.RawMessage) Bit {
	if b := Bit(stored); b == BitSet || b == BitClear {
		return b
	}
	return NoBit
}

// WithExecutable returns the entry with that bit, or with [NoBit] as it is.
func (e Entry) WithExecutable(b Bit) Entry {
	var f fields
	if b == NoBit || b == e.Executable || json.Unmarshal([]byte(e.stored), &f) != nil {
		return e
	}
	f["executable"] = json.RawMessage(b)
	e.Executable = b
	e.stored = string(encode(f))
	return e
}
