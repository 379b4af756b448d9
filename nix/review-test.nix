# A NixOS VM in which the module's service answers a review in a rehearsal.
self: {
  name = "minion-review";

  nodes.machine =
    { config, pkgs, ... }:
    {
      imports = [ self.nixosModules.default ./images/example.nix ];
      # No job starts with under 1 GiB free.
      virtualisation = { diskSize = 4096; memorySize = 2048; };
      environment.systemPackages = [ pkgs.curl pkgs.jq ];

      services.minion = {
        enable = true;
        secrets.github.token = "/run/rehearsal/github-token";
        secrets.codex.api_key = pkgs.lib.mkForce "/run/rehearsal/model-key";
        settings.github.api_url = "http://127.0.0.1:8100/";
        settings.codex.base_url = "http://127.0.0.1:8101/v1";
      };

      systemd.services.rehearsal = {
        requiredBy = [ "minion.service" ];
        before = [ "minion.service" ];
        script = "exec ${config.services.minion.package}/bin/minion rehearse --dir /run/rehearsal --port 8100";
        postStart = "until [ -e /run/rehearsal/rehearsal.json ]; do sleep 1; done";
      };
    };

  testScript = ''
    machine.wait_for_unit("minion.service")
    token = machine.succeed("jq -r .tokens.writer /run/rehearsal/rehearsal.json").strip()
    curl = f"curl --fail -H 'Authorization: Bearer {token}' http://127.0.0.1:8100/repos/acme/widgets"

    machine.succeed(curl + """/issues/2/comments -d '{"body": "@minion-bot review"}' """)
    machine.wait_until_succeeds("minion jobs list | grep published")
    assert "minion:v1" in machine.succeed(curl + "/pulls/2/reviews | jq -r '.[].body'")

    # The sandboxes had cgroups of their own.
    machine.succeed("test -d /sys/fs/cgroup/system.slice/minion.service/engine")
  '';
}
