package csi

import (
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// blankPrefix covers the superblocks and partition tables in common use.
const blankPrefix = 1 << 20

// startsBlank reports whether device begins with nothing but zeros. blkid gives
// one answer for that, for data that it does not know, and for a failed read.
func startsBlank(device string) (bool, error) {
	file, err := os.Open(device)
	if err != nil {
		return false, err
	}
	defer file.Close()
	prefix := make([]byte, blankPrefix)
	if _, err := io.ReadFull(file, prefix); err != nil {
		return false, fmt.Errorf("read %s: %w", device, err)
	}
	return slices.Max(prefix) == 0, nil
}

func deviceSize(device string) (int64, error) {
	file, err := os.Open(device)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.Seek(0, io.SeekEnd)
}

// setReadOnly acts on the device itself, which a read-only mount does not protect.
func setReadOnly(device string, readOnly bool) error {
	file, err := os.Open(device)
	if err != nil {
		return err
	}
	defer file.Close()
	flag := 0
	if readOnly {
		flag = 1
	}
	if err := unix.IoctlSetPointerInt(int(file.Fd()), ioctlSetReadOnly, flag); err != nil {
		return fmt.Errorf("set whether %s is read-only: %w", device, err)
	}
	return nil
}

// ioctlSetReadOnly is Linux's BLKROSET. It is spelled out so that the command
// line, which links this package, builds on other systems.
const ioctlSetReadOnly = 0x125d
