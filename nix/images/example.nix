# Settings for the all-in-one image. Its secrets are the machine's credentials
# minion.github-token and minion.api-key.
{
  services.minion = {
    secrets.codex.api_key = "minion.api-key";
    settings = {
      bot_login = "minion-bot";
      repositories = [
        { name = "acme/widgets"; id = 1001; owner_id = 77; actions = [ "review" ]; }
      ];
    };
  };
}
