# Evaluates the NixOS modules with the real module system. The options of NixOS
# itself are stand-ins, so this cannot tell that their names are right.
{ libPath, module }:
let
  lib = import libPath;
  inherit (lib) mkOption types;

  package = name: lib.makeOverridable ({ extraPackages }: {
    type = "derivation";
    outPath = "/store/${lib.concatStringsSep "+" ([ name ] ++ map baseNameOf extraPackages)}";
  }) { extraPackages = [ ]; };
  pkgs = lib.genAttrs [ "coreutils" "go" "nftables" "util-linux" ] package // {
    inherit lib;
    withGo = (package "minion").override { extraPackages = [ pkgs.go ]; };
    stdenv.hostPlatform = { system = "x86_64-linux"; isAarch64 = false; };
    formats.toml = _: {
      type = let value = with types; oneOf [ bool int float str path (attrsOf value) (listOf value) ]; in value;
      generate = _: builtins.toJSON;
    };
  };

  self = {
    packages.x86_64-linux.minion = package "minion";
    inherit ((import ../../flake.nix).outputs { inherit self; nixpkgs = { inherit lib; }; }) nixosModules;
  };

  option = type: default: mkOption { inherit type default; };
  anything = option types.anything { };
  # As in NixOS, lists are joined, and other values must agree.
  setting = lib.mkOptionType {
    name = "systemd option";
    merge = at: definitions:
      if lib.any (d: lib.isList d.value) definitions then lib.concatMap (d: lib.toList d.value) definitions else lib.mergeEqualOption at definitions;
  };
  unit.options = lib.genAttrs [ "after" "wants" "requires" "wantedBy" "restartTriggers" "path" ] (_: option (types.listOf types.raw) [ ]) // {
    enable = option types.bool true;
    restartIfChanged = option types.bool true;
    description = option types.str "";
    environment = option (types.attrsOf types.str) { };
    serviceConfig = option (types.attrsOf setting) { };
    timerConfig = option (types.attrsOf setting) { };
  };
  nixos.options = {
    assertions = option (types.listOf types.raw) [ ];
    environment = { etc = anything; systemPackages = option (types.listOf types.package) [ ]; };
    security = { allowUserNamespaces = option types.bool true; sudo = anything; };
    networking = {
      nftables = { enable = option types.bool false; flushRuleset = option types.bool false; };
      hostName = anything;
      useNetworkd = anything;
    };
    services = lib.genAttrs [ "openssh" "timesyncd" ] (_: anything);
    systemd = lib.genAttrs [ "services" "timers" ] (_: option (types.attrsOf (types.submodule unit)) { }) // {
      network = anything;
      enableEmergencyMode = anything;
    };
  } // lib.genAttrs [ "boot" "documentation" "image" "nix" "system" "users" ] (_: anything);

  inherit (lib.evalModules {
    modules = [ nixos { _module.args = { inherit pkgs; }; } self.nixosModules.default (module { inherit pkgs; modules = self.nixosModules; }) ];
  }) config;
in
{
  failed = map (a: a.message) (lib.filter (a: !a.assertion) config.assertions);
  files = lib.mapAttrs (_: file: file.source) config.environment.etc;
  inherit (config) systemd users;
}
