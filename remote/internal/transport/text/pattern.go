package text

import "strings"

// MatchList applies an OpenSSH pattern list: some pattern must match, and no
// negated one. The match is specific if a pattern other than "*" made it.
func MatchList(patterns []string, name string) (matched, specific bool) {
	for _, p := range patterns {
		p, negated := strings.CutPrefix(p, "!")
		if !Match(p, name) {
			continue
		}
		if negated {
			return false, false
		}
		matched = true
		specific = specific || strings.Trim(p, "*?") != ""
	}
	return matched, specific
}

// Match applies one pattern, in which only * and ? are special. It backs up to
// the latest star alone, so no pattern takes exponential time.
func Match(pattern, name string) bool {
	p, n, star, resume := 0, 0, -1, 0
	for n < len(name) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, resume = p, n
			p++
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == name[n]):
			p++
			n++
		case star >= 0:
			resume++
			p, n = star+1, resume
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}
