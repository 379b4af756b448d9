//go:build !linux

package disk

// Exchange swaps two folders.
func Exchange(a, b string) error { return exchangeInSteps(a, b) }
