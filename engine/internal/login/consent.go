package login

import (
	"os"
	"path/filepath"

	"github.com/minion-appliance/minion/engine/internal/config"
	"github.com/minion-appliance/minion/internal/disk"
	"github.com/minion-appliance/minion/internal/modelapi"
)

// consentFile holds the path of the login that the user has agreed to lend to local runs.
func consentFile(p modelapi.Provider) (string, error) {
	state, err := config.UserStateDir()
	return filepath.Join(state, "logins", "may-borrow-"+string(p)), err
}

// MayBorrow reports whether the user has agreed that local runs use the login in this file.
func MayBorrow(p modelapi.Provider, login string) bool {
	file, err := consentFile(p)
	if err != nil {
		return false
	}
	agreed, err := os.ReadFile(file)
	return err == nil && string(agreed) == login
}

// AllowBorrowing records the user's agreement, and returns the file whose removal withdraws it.
func AllowBorrowing(p modelapi.Provider, login string) (file string, err error) {
	if file, err = consentFile(p); err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return "", err
	}
	return file, disk.Replace(file, []byte(login))
}
