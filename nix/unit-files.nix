# The contents of packaging/systemd, which `make units` writes.
let
  units = import ./units.nix {
    minion = "/usr/local/bin/minion";
    kill = "/bin/kill";
    rm = "/bin/rm";
  };

  lines = render: set: builtins.concatStringsSep "" (builtins.attrValues (builtins.mapAttrs render set));
  setting =
    key: value:
    if builtins.isList value then
      builtins.concatStringsSep "" (map (setting key) value)
    else
      "${key}=${if builtins.isBool value then builtins.toJSON value else toString value}\n";
  section = name: settings: if settings == { } then "" else "\n[${name}]\n${lines setting settings}";
  file =
    unit:
    "# Made from nix/units.nix, which gives the reasons, by `make units`.\n"
    + builtins.concatStringsSep "" (map (name: section name (unit.${name} or { })) [ "Unit" "Service" "Install" ]);
  enabled = unit: unit // { Install.WantedBy = "multi-user.target"; };
in
builtins.mapAttrs (_: file) {
  "minion.service" = enabled units.service;
  "minion-once.service" = units.pass;
  "minion-worker.service" = enabled units.worker;
  "minion-provision.service" = units.provision;
  "provisioned.conf" = units.provisioned;
}
