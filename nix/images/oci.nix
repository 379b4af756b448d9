# The image for packaging/kubernetes/job.yaml.
{ dockerTools, minion }:
dockerTools.buildLayeredImage {
  name = "minion-worker";
  tag = "latest";
  contents = [ minion ];
  # bubblewrap builds its root on /tmp.
  extraCommands = "mkdir -m 1777 tmp";
  config = {
    Cmd = [ "minion" "worker" "--once" ];
    Env = [ "PATH=/bin" "HOME=/tmp" ];
    User = "1000:1000";
  };
}
