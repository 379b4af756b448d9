// Keeps the session's key in this origin's storage, which another port cannot
// read. A page that was asked for without the key is then asked for again.
"use strict";

{
  const address = new URL(location.href);
  const key = document.documentElement.dataset.key;
  if (key) {
    localStorage.setItem("key", key);
    // An address that is copied or bookmarked then holds no secret.
    address.searchParams.delete("key");
    history.replaceState(null, "", address);
  } else if ("resume" in document.documentElement.dataset) {
    address.searchParams.set("key", localStorage.getItem("key") ?? "none");
    location.replace(address);
  }
}
