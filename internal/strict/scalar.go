package strict

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/stowage-dev/stowage/api/fault"
)

// leadingZero matches what is octal in YAML 1.1 and decimal in YAML 1.2.
var leadingZero = regexp.MustCompile(`^[-+]?0+[1-7][0-7]+$`)

func setScalar(n *Node, at fault.Path, v reflect.Value) error {
	switch {
	case v.Kind() == reflect.String:
		return setText(n, v)
	case v.Kind() == reflect.Bool:
		return setBool(n, v)
	case v.CanFloat():
		return setFloat(n, v)
	case v.CanInt(), v.CanUint():
		return setInteger(n, at, v)
	default:
		return fmt.Errorf("cannot be read into a %s", v.Type())
	}
}

func setText(n *Node, v reflect.Value) error {
	if !n.scalar() {
		return fmt.Errorf(`must be text, not %s; quote text that holds ": " or starts with a bracket or brace`, n.Kind)
	}
	v.SetString(n.Text)
	return nil
}

func setBool(n *Node, v reflect.Value) error {
	switch strings.ToLower(n.Text) {
	case "true", "yes", "on":
		v.SetBool(true)
	case "false", "no", "off":
		v.SetBool(false)
	default:
		return mustBe("true or false", n)
	}
	return nil
}

func setFloat(n *Node, v reflect.Value) error {
	number, err := strconv.ParseFloat(strings.TrimSpace(n.Text), v.Type().Bits())
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return mustBe("a number such as 2 or 0.5, with no unit", n)
	}
	v.SetFloat(number)
	return nil
}

func setInteger(n *Node, at fault.Path, v reflect.Value) error {
	text := strings.TrimSpace(n.Text)
	// Only a file mode is sure to be meant as octal.
	if leadingZero.MatchString(text) && !strings.HasSuffix(strings.ToLower(string(at)), "mode") {
		return fmt.Errorf("%s could be octal or decimal; write it with no leading zero", shown(text))
	}
	number, err := parseInteger(text)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return mustBe("a whole number", n)
	case err == nil && v.CanInt() && !v.OverflowInt(number):
		v.SetInt(number)
	case err == nil && v.CanUint() && number >= 0 && !v.OverflowUint(uint64(number)):
		v.SetUint(uint64(number))
	default:
		return fmt.Errorf("%s is out of range for a %d-bit number", shown(text), v.Type().Bits())
	}
	return nil
}

// parseInteger also takes 4.0 and 1e3, which languages with one number type write.
func parseInteger(text string) (int64, error) {
	const largestExactFloat = 1 << 53
	whole, err := strconv.ParseInt(text, 0, 64)
	if !errors.Is(err, strconv.ErrSyntax) {
		return whole, err
	}
	switch number, err := strconv.ParseFloat(text, 64); {
	case err != nil:
		return 0, err
	case number != math.Trunc(number):
		return 0, strconv.ErrSyntax
	case math.Abs(number) > largestExactFloat:
		return 0, strconv.ErrRange
	default:
		return int64(number), nil
	}
}

func mustBe(want string, n *Node) error {
	if n.scalar() {
		return fmt.Errorf("must be %s, not %.100q", want, n.Text)
	}
	return fmt.Errorf("must be %s, not %s", want, n.Kind)
}
