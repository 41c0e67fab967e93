package console

import (
	"fmt"
	"strings"
)

// Diff writes a unified diff. Its lines are not wrapped, as their spacing is part of them.
func (p *Page) Diff(diff string) {
	for line := range strings.Lines(diff) {
		tone := map[byte]Tone{'+': Good, '-': Bad, '@': Action}[line[0]]
		fields := strings.Split(strings.TrimRight(line, "\r\n"), "\t")
		for i, field := range fields {
			fields[i] = p.paint(escape(field), tone, false)
		}
		fmt.Fprintln(p.out, strings.Join(fields, "\t"))
	}
}
