package pages

// A version finds each block's place through a tree of a fixed height. Versions share nodes, and a
// node that has more than one user is copied before it is changed. The scratch space's lock guards
// the counts of users. Reading needs no lock, since a shared node never changes.

const (
	fanOutBits = 6
	fanOut     = 1 << fanOutBits
	rootLevel  = 3 // a leaf is at level 0
	mostBlocks = 1 << (fanOutBits * (rootLevel + 1))
)

// node is a leaf, which has places, or has children. A nil node stands for blocks of zeros.
type node struct {
	users    int32
	children *[fanOut]*node
	places   *[fanOut]place
}

// branchOf returns which of a node's children, or places, leads to a block.
func branchOf(block int64, level int) int { return int(block>>(fanOutBits*level)) % fanOut }

// blocksBelow returns how many blocks each branch of a node stands for.
func blocksBelow(level int) int64 { return 1 << (fanOutBits * level) }

func (n *node) child(i int) *node {
	if n == nil {
		return nil
	}
	return n.children[i]
}

func (n *node) place(i int) place {
	if n == nil {
		return 0
	}
	return n.places[i]
}

func placeOf(root *node, block int64) place {
	n := root
	for level := rootLevel; level > 0; level-- {
		n = n.child(branchOf(block, level))
	}
	return n.place(branchOf(block, 0))
}

// own returns a node that the caller alone uses, in place of n.
func (s *Scratch) own(n *node, level int) *node {
	if n != nil && n.users == 1 {
		return n
	}
	owned := &node{users: 1}
	if level == 0 {
		owned.places = new([fanOut]place)
	} else {
		owned.children = new([fanOut]*node)
	}
	if n == nil {
		return owned
	}
	n.users--
	for i := range fanOut {
		if level == 0 && n.places[i] != 0 {
			owned.places[i] = n.places[i]
			s.users[n.places[i]]++
		} else if level > 0 && n.children[i] != nil {
			owned.children[i] = n.children[i]
			n.children[i].users++
		}
	}
	return owned
}

// set returns the tree n with a block at another place.
func (s *Scratch) set(n *node, level int, block int64, p place) *node {
	n = s.own(n, level)
	i := branchOf(block, level)
	if level == 0 {
		s.leave(n.places[i])
		n.places[i] = p
	} else {
		n.children[i] = s.set(n.children[i], level-1, block, p)
	}
	return n
}

// cut returns the tree n with only its first blocks. With none left, it lets go of n.
func (s *Scratch) cut(n *node, level int, keep int64) *node {
	switch {
	case n == nil || keep >= blocksBelow(level+1):
		return n
	case keep <= 0 && n.users > 1:
		n.users--
		return nil
	}
	n = s.own(n, level)
	for i := range fanOut {
		keepOfBranch := keep - int64(i)*blocksBelow(level)
		if level > 0 {
			n.children[i] = s.cut(n.children[i], level-1, keepOfBranch)
		} else if keepOfBranch <= 0 {
			s.leave(n.places[i])
			n.places[i] = 0
		}
	}
	if keep <= 0 {
		return nil
	}
	return n
}

// differences appends the blocks that are at other places in two trees, in order. first is the
// number of the trees' first block.
func differences(found []int64, a, b *node, level int, first int64) []int64 {
	if a == b {
		return found
	}
	for i := range fanOut {
		block := first + int64(i)*blocksBelow(level)
		if level > 0 {
			found = differences(found, a.child(i), b.child(i), level-1, block)
		} else if a.place(i) != b.place(i) {
			found = append(found, block)
		}
	}
	return found
}
