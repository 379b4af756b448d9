{
  description = "A test double of nixpkgs, with only the names that minion's packages use";
  outputs = _: { lib = import ./lib.nix; };
}
