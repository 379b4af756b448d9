# The systemd units, for NixOS and for packaging/systemd alike. This file uses
# builtins only. Its arguments are the paths of programs.
{ minion, kill, rm }:
let
  online = {
    Wants = [ "network-online.target" ];
    After = [ "network-online.target" ];
  };

  # bubblewrap rules out DynamicUser, RestrictSUIDSGID, ProtectKernelTunables,
  # ProtectKernelLogs, ProtectHostname and ProcSubset; Node and wazero rule out
  # MemoryDenyWriteExecute. RestrictNamespaces forbids clone3, which is what
  # starts a sandbox in its cgroup.
  hardened = {
    CapabilityBoundingSet = "";
    LockPersonality = true;
    NoNewPrivileges = true;
    PrivateDevices = true;
    PrivateTmp = true;
    ProtectClock = true;
    ProtectHome = true;
    ProtectKernelModules = true;
    ProtectProc = "invisible";
    ProtectSystem = "strict";
    RemoveIPC = true;
    # bubblewrap brings loopback up through netlink.
    RestrictAddressFamilies = "AF_UNIX AF_INET AF_INET6 AF_NETLINK";
    RestrictRealtime = true;
    SystemCallArchitectures = "native";
    SystemCallErrorNumber = "EPERM";
    # The rest are for bubblewrap, and for the CLIs' own sandboxes.
    SystemCallFilter = "@system-service @mount sethostname seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self";
    UMask = "0077";
  };

  runsSandboxes = user: hardened // {
    User = user;
    Group = user;
    # Outside the state folder, which no sandbox may see: `minion tools install`, and a worker's checkouts.
    Environment = [ "XDG_CACHE_HOME=/var/cache" ];
    # Each sandbox gets a cgroup below the unit's. ProtectControlGroups would make that read-only.
    Delegate = "memory pids";
    OOMPolicy = "continue";
    # SIGTERM goes to minion alone, so that its sandboxes can finish.
    KillMode = "mixed";
  };

  lasting = {
    Type = "notify";
    WatchdogSec = "2min";
    Restart = "on-failure";
    RestartSec = 30;
  };

  orchestrator = runsSandboxes "minion" // {
    ExecStartPre = [ "${minion} skills install --offline" ];
    StateDirectory = "minion";
    StateDirectoryMode = "0700";
    # A drain takes at most five minutes.
    TimeoutStopSec = 330;
  };

  provisionDir = "/run/minion-provision";
in
{
  service = {
    Unit = online // { Description = "minion"; };
    Service = orchestrator // lasting // {
      ExecStart = "${minion} serve";
      ExecReload = "${kill} -HUP $MAINPID";
      # It is ready once it has reached GitHub and proved its sandbox.
      TimeoutStartSec = "10min";
    };
  };

  pass = {
    Unit = online // { Description = "minion, one pass"; };
    Service = orchestrator // {
      Type = "oneshot";
      ExecStart = "${minion} once";
    };
  };

  worker = {
    Unit = online // { Description = "minion worker"; };
    Service = runsSandboxes "minion-worker" // lasting // {
      ExecStart = "${minion} worker";
      CacheDirectory = "minion-worker";
      CacheDirectoryMode = "0700";
      # A worker finishes its jobs, which by default may run for 240 minutes.
      TimeoutStopSec = "245min";
    };
  };

  # What the worker gains where it is provisioned.
  provisioned = {
    Unit = {
      Requires = [ "minion-provision.service" ];
      After = [ "minion-provision.service" ];
    };
    Service = {
      EnvironmentFile = "${provisionDir}/environment";
      LoadCredential = [ "token:${provisionDir}/token" ];
      BindReadOnlyPaths = [ "${provisionDir}/hosts:/etc/hosts" ];
      StandardError = "journal+console";
    };
  };

  provision = {
    Unit = online // { Description = "Enrol the minion worker, and shut the firewall"; };
    Service = {
      Type = "oneshot";
      RemainAfterExit = true;
      ExecStartPre = [ "${rm} -rf /var/cache/minion-worker" ];
      ExecStart = "${minion} worker provision";
      # Without a path, these are the machine's own, and may be absent.
      LoadCredential = [ "minion.url" "minion.pin" "minion.token" ];
      RuntimeDirectory = "minion-provision";
      RuntimeDirectoryMode = "0700";
      PrivateMounts = true;
      StandardError = "journal+console";
    };
  };
}
