package mounts

// Set holds inputs by their indexes, in one bit each, so that it stays small in the history of a large task.
type Set []byte

// SetOf returns the set of some indexes.
func SetOf(inputs ...int) (s Set) {
	for _, i := range inputs {
		s.Add(i)
	}
	return s
}

// Add puts an input in the set.
func (s *Set) Add(input int) {
	*s = append(*s, make(Set, max(0, input/8+1-len(*s)))...)
	(*s)[input/8] |= 1 << (input % 8)
}

// Has reports whether an input is in the set.
func (s Set) Has(input int) bool { return input/8 < len(s) && s[input/8]&(1<<(input%8)) != 0 }

// Overlaps reports whether some input is in both sets.
func (s Set) Overlaps(other Set) bool {
	for i := range min(len(s), len(other)) {
		if s[i]&other[i] != 0 {
			return true
		}
	}
	return false
}
