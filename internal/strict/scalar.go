package strict

import (
	"encoding/json"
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

var truth = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func setScalar(n *Node, at fault.Path, v reflect.Value) error {
	switch {
	case v.Kind() == reflect.String:
		if !n.scalar() {
			return fmt.Errorf(`must be text, not %s; quote text that holds ": " or starts with a bracket or brace`, n.Kind)
		}
		v.SetString(n.Text)
	case v.Kind() == reflect.Bool:
		value, known := truth[strings.ToLower(n.Text)]
		if !known {
			return mustBe("true or false", n)
		}
		v.SetBool(value)
	case v.CanFloat():
		number, err := strconv.ParseFloat(strings.TrimSpace(n.Text), v.Type().Bits())
		if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			return mustBe("a number such as 2 or 0.5, with no unit", n)
		}
		v.SetFloat(number)
	default:
		return setInteger(n, at, v)
	}
	return nil
}

// setInteger also takes 4.0 and 1e3, which languages with one number type write.
func setInteger(n *Node, at fault.Path, v reflect.Value) error {
	const largestExactFloat = 1 << 53
	text := strings.TrimSpace(n.Text)
	// Only a file mode is sure to be meant as octal.
	if leadingZero.MatchString(text) && !strings.HasSuffix(strings.ToLower(string(at)), "mode") {
		return fmt.Errorf("%s could be octal or decimal; write it with no leading zero", shown(text))
	}
	decimal := text
	if whole, err := strconv.ParseInt(text, 0, 64); err == nil {
		decimal = strconv.FormatInt(whole, 10)
	} else if number, err := strconv.ParseFloat(text, 64); err != nil || number != math.Trunc(number) {
		return mustBe("a whole number", n)
	} else if math.Abs(number) <= largestExactFloat {
		decimal = strconv.FormatInt(int64(number), 10)
	}
	if json.Unmarshal([]byte(decimal), v.Addr().Interface()) != nil {
		return fmt.Errorf("%s is out of range for a %d-bit number", shown(text), v.Type().Size()*8)
	}
	return nil
}

func mustBe(want string, n *Node) error {
	if n.scalar() {
		return fmt.Errorf("must be %s, not %.100q", want, n.Text)
	}
	return fmt.Errorf("must be %s, not %s", want, n.Kind)
}
