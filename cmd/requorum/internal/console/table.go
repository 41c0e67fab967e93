package console

import (
	"fmt"
	"strings"

	"github.com/charmbracelet/lipgloss"
)

// Cell is one field of a table.
type Cell struct {
	Text string
	Tone Tone
}

// Table writes aligned columns. The first column holds names, which are never cut:
// one that is too long for the page gets a line of its own.
func (p *Page) Table(header []string, rows [][]Cell) {
	const gap = 2
	heads := make([]Cell, len(header))
	for i, text := range header {
		heads[i] = Cell{Text: text}
	}
	rows = append([][]Cell{heads}, rows...)
	widths, total := make([]int, len(header)), 0
	for column := range widths {
		for _, row := range rows {
			widths[column] = max(widths[column], lipgloss.Width(escape(row[column].Text)))
		}
		total += gap + widths[column]
	}
	if total > p.width {
		widths[0] = max(len(header[0]), widths[0]-(total-p.width))
	}
	for n, row := range rows {
		var line strings.Builder
		for column, cell := range row {
			text := escape(cell.Text)
			line.WriteString(strings.Repeat(" ", gap) + p.paint(text, cell.Tone, n == 0))
			if padding := widths[column] - lipgloss.Width(text); padding >= 0 {
				line.WriteString(strings.Repeat(" ", padding))
			} else {
				line.WriteString("\n" + strings.Repeat(" ", gap+widths[column]))
			}
		}
		fmt.Fprintln(p.out, strings.TrimRight(line.String(), " "))
	}
}
