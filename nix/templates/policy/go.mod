module policy

go 1.24

require github.com/minion-appliance/minion v0.0.0

// `nix develop` and buildPolicy make this folder.
replace github.com/minion-appliance/minion => ./sdk
