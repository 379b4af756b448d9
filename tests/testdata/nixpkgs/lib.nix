{
  genAttrs = names: f: builtins.listToAttrs (map (name: { inherit name; value = f name; }) names);
  getName = package: package.pname;
  optional = condition: value: if condition then [ value ] else [ ];
  licenses.mit = "MIT";
  platforms.linux = [ "x86_64-linux" "aarch64-linux" ];
}
