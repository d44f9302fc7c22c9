package replica

import "bytes"

// piecesOf returns the entries that carry a command, each with at most size bytes of it. They
// share its memory.
func piecesOf(id commandID, key *digest, command []byte, size int) []entry {
	var entries []entry
	for {
		e := entry{flags: hasCommand, id: id, piece: uint32(len(entries)), data: command[:min(size, len(command))]}
		command = command[len(e.data):]
		if len(command) > 0 {
			entries = append(entries, e)
			continue
		}
		e.flags |= isLastPiece
		if key != nil {
			e.flags |= hasKey
			e.key = *key
		}
		return append(entries, e)
	}
}

// pieces gathers a command from entries in a row. The zero value has none.
type pieces struct {
	id       commandID
	gathered [][]byte
}

// unfinished reports whether the last entry was a piece of a command, and not its last.
func (p *pieces) unfinished() bool { return len(p.gathered) > 0 }

// add takes the log's next entry, or the zero entry for a stray one. If that completes a command,
// it returns a copy of the command. Anything but the next piece drops what was gathered.
func (p *pieces) add(e entry) (command []byte, complete bool) {
	continues := e.id == p.id && int(e.piece) == len(p.gathered)
	if !continues || !e.is(hasCommand) {
		*p = pieces{id: e.id}
	}
	if !e.is(hasCommand) || int(e.piece) != len(p.gathered) {
		return nil, false
	}
	p.gathered = append(p.gathered, e.data)
	if !e.is(isLastPiece) {
		return nil, false
	}
	command = bytes.Join(p.gathered, nil)
	*p = pieces{}
	return command, true
}
