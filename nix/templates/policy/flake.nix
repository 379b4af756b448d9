{
  description = "A policy for minion";

  inputs.minion.url = "github:minion-appliance/minion";

  outputs =
    { minion, ... }:
    {
      # In your NixOS configuration: settings.policies = [ { module = "${THE_PACKAGE}/no-drafts.wasm"; } ];
      packages = builtins.mapAttrs (_: lib: {
        default = lib.buildPolicy { name = "no-drafts"; src = ./.; };
      }) minion.lib;

      # `nix develop`, and then `minion policy test .`
      devShells = builtins.mapAttrs (_: shells: { default = shells.policy; }) minion.devShells;
    };
}
