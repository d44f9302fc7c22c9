package commitlog

import (
	"fmt"
	"strings"

	"github.com/bucketplane/bucketplane/internal/layout"
)

// keys names one log's records.
type keys struct{ layout.LogFolder }

func keysOf(name string) keys { return keys{layout.LogNamed(name)} }

const (
	markName = "%012d-%019d"   // the slot and through, in fixed widths so that marks sort upward
	partName = "%019d-%s/%06d" // through, the upload's nonce, and the part's number
)

func (k keys) mark(m mark) string { return k.Marks() + fmt.Sprintf(markName, m.Slot, m.Through) }

func (k keys) parseMark(key string) (m mark, ok bool) {
	_, err := fmt.Sscanf(strings.TrimPrefix(key, k.Marks()), markName, &m.Slot, &m.Through)
	return m, err == nil && m.Slot > 0 && m.Through > 0 && k.mark(m) == key
}

func (k keys) part(through int64, nonce string, number int) string {
	return k.Parts() + fmt.Sprintf(partName, through, nonce, number)
}

// parsePart returns the last entry of the snapshot that a part belongs to.
func (k keys) parsePart(key string) (through int64, ok bool) {
	_, err := fmt.Sscanf(strings.TrimPrefix(key, k.Parts()), "%019d-", &through)
	return through, err == nil && through > 0
}
