package backup

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"github.com/stowage-dev/stowage/internal/runner/transfer"
)

const sumsFile = "SHA256SUMS"

type checksum = [sha256.Size]byte

// chunkName holds a part of the checksum, so a listing tells which chunks an earlier attempt has stored.
func chunkName(index int, sum checksum) string { return fmt.Sprintf("chunk-%08d-%x", index, sum[:8]) }

// encodeSums returns what "sha256sum --check" reads.
func encodeSums(sums []checksum) (text []byte) {
	for i, sum := range sums {
		text = fmt.Appendf(text, "%x  %s\n", sum, chunkName(i, sum))
	}
	return text
}

func decodeSums(text io.Reader, stream Stream) (sums []checksum, _ error) {
	whole := sha256.New()
	lines := bufio.NewScanner(io.TeeReader(text, whole))
	for len(sums) <= stream.chunks() && lines.Scan() {
		var sum checksum
		// A line that is wrong shows in the checksum of the whole.
		_, _ = hex.Decode(sum[:], lines.Bytes()[:min(len(lines.Bytes()), 2*len(sum))])
		sums = append(sums, sum)
	}
	if err := lines.Err(); err != nil && !errors.Is(err, bufio.ErrTooLong) {
		return nil, err
	}
	if len(sums) != stream.chunks() || hex.EncodeToString(whole.Sum(nil)) != stream.SumsSHA256 {
		return nil, transfer.ErrCorrupt
	}
	return sums, nil
}

func (b *Bucket) readSums(ctx context.Context, m Manifest) (sums []checksum, _ error) {
	err := b.read(ctx, m.At.Folder(), sumsFile, func(text io.Reader, _ int64) (err error) {
		sums, err = decodeSums(text, m.Stream)
		return err
	})
	return sums, err
}
