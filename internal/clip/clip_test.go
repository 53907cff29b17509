package clip_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/clip"
)

func TestToKeepsAsMuchAsFits(t *testing.T) {
	random, alphabet := rand.New(rand.NewPCG(1, 2)), []rune("aé€😀")
	for range 2000 {
		runes := make([]rune, random.IntN(20))
		for i := range runes {
			runes[i] = alphabet[random.IntN(len(alphabet))]
		}
		message, limit := string(runes), len("…")+random.IntN(40)

		clipped := clip.To(message, limit)
		if len(message) <= limit {
			require.Equal(t, message, clipped)
			continue
		}
		kept, marked := strings.CutSuffix(clipped, "…")
		require.True(t, marked && utf8.ValidString(kept) && strings.HasPrefix(message, kept), "%q became %q", message, clipped)
		require.LessOrEqual(t, len(clipped), limit)
		require.Greater(t, len(clipped), limit-utf8.UTFMax)
	}
}
