package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Exchange swaps two folders in one step.
func Exchange(a, b string) error {
	if err := unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE); !errors.Is(err, unix.EINVAL) {
		return os.NewSyscallError("exchange "+b, err)
	}
	return exchangeInSteps(a, b) // the file system cannot
}
