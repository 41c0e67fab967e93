package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
)

// commaList reads a flag that is repeated, or holds a comma list, or both.
func commaList(c *cli.Context, name string) (items []string) {
	for _, value := range c.StringSlice(name) {
		items = append(items, splitCommas(value)...)
	}
	return items
}

func splitCommas(list string) (items []string) {
	for item := range strings.SplitSeq(list, ",") {
		items = append(items, strings.TrimSpace(item))
	}
	return items
}

func listOrVariable(c *cli.Context, flag, variable string) []string {
	if c.IsSet(flag) {
		return commaList(c, flag)
	}
	return strings.FieldsFunc(os.Getenv(variable), func(r rune) bool { return r == ',' || r == ' ' })
}

// countFlag reads a whole number. It is 0 if the flag is not given.
func countFlag(c *cli.Context, name string) (int64, error) {
	if !c.IsSet(name) {
		return 0, nil
	}
	count, err := strconv.ParseInt(c.String(name), 10, 64)
	if err != nil || count < 0 {
		return 0, usage(c, "--%s needs a whole number, zero or more", name)
	}
	return count, nil
}

// longDuration reads a time that may also be in days. It is 0 if the flag is not given.
func longDuration(c *cli.Context, name string) (time.Duration, error) {
	if !c.IsSet(name) {
		return 0, nil
	}
	text := c.String(name)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			text = fmt.Sprintf("%dh", days*24)
		}
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration <= 0 {
		return 0, usage(c, "--%s needs a time above zero, with its unit, such as 90m, 26h or 7d", name)
	}
	return duration, nil
}

// valuesOf returns each value that a flag was given. A switch has none.
func valuesOf(c *cli.Context, flag cli.Flag) []string {
	name := flag.Names()[0]
	if _, isList := flag.(*cli.StringSliceFlag); !isList && !isSwitch(flag) && c.IsSet(name) {
		return []string{c.String(name)}
	}
	return c.StringSlice(name)
}
