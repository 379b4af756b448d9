//go:build !unix

package main

import "os"

func resizes() <-chan os.Signal { return nil }
