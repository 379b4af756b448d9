# A machine that is the orchestrator, and runs its own sandboxes. Add your settings, as example.nix does.
{ lib, ... }:
{
  imports = [ ./base.nix ];

  networking.hostName = lib.mkDefault "minion";
  services.minion = {
    enable = true;
    secrets.github.token = lib.mkDefault "minion.github-token";
  };
}
