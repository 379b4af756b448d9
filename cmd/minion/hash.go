package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/minion-appliance/minion/engine"
	"github.com/minion-appliance/minion/internal/text"
)

func hashCommand() *cobra.Command {
	return &cobra.Command{
		Use: "hash", Short: "Hash an administrator's password, for password_hash",
		Long: "Ask for a password without showing it, or read one line from a pipe, and print its Argon2id hash.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // cobra's own message would repeat it
				return errors.New("hash takes no argument, since others can see a command line; it asks for the password")
			}
			return nil
		},
		RunE: verb(func([]string) error {
			password, err := readPassword()
			if err != nil {
				return err
			}
			hash, err := engine.HashPassword(password)
			if err == nil {
				fmt.Println(hash)
			}
			return err
		}),
	}
}

func readPassword() (string, error) {
	in := int(os.Stdin.Fd())
	state, err := term.GetState(in)
	if err != nil { // it is no terminal
		data, err := io.ReadAll(io.LimitReader(os.Stdin, 4<<10))
		line, _, _ := strings.Cut(string(text.UTF8(data)), "\n")
		return strings.TrimSuffix(line, "\r"), err
	}
	// In raw mode nothing is echoed from before the prompt on, and Ctrl-C cannot leave the terminal so.
	if _, err := term.MakeRaw(in); err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(in, state) }() // there is nothing else to try
	password, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "").ReadPassword("Password: ")
	if errors.Is(err, io.EOF) {
		return "", errors.New("no password was given")
	}
	return password, err
}
