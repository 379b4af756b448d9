package config

import (
	"testing"

	"github.com/minion-appliance/minion/internal/expect"
)

func TestMisspeltCommandCannotBeTurnedOff(t *testing.T) {
	_, err := Parse("/minion.toml", []byte("bot_login = \"bot\"\n[commands.reveiw]\nenabled = false\n"))
	expect.Error(t, err, "commands.reveiw", "the nearest is review")
}
