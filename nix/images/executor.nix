# A machine that is a worker and nothing else. It holds no secret until it boots.
{
  imports = [ ./base.nix ];

  services = {
    minion-worker = {
      enable = true;
      provision = true;
    };
    openssh.enable = false;
    # The firewall would stop it. A pinned certificate needs no clock.
    timesyncd.enable = false;
  };

  networking.hostName = "minion-executor";
  nix.enable = false;
  security.sudo.enable = false;

  # Nobody can log in.
  users = {
    mutableUsers = false;
    allowNoPasswordLogin = true;
  };
  systemd = {
    enableEmergencyMode = false;
    services."getty@".enable = false;
    services."serial-getty@".enable = false;
  };
}
