# What both images need in order to boot, on a VM or on common hardware, with EFI.
{ lib, pkgs, ... }:
let
  screen = "console=tty0";
  serial = if pkgs.stdenv.hostPlatform.isAarch64 then "console=ttyAMA0" else "console=ttyS0";
in
{
  boot = {
    initrd.availableKernelModules = [
      "ahci" "nvme" "sd_mod" "uas" "usb_storage" "xhci_pci" "virtio_blk" "virtio_pci" "virtio_scsi"
    ];
    # systemd reads QEMU's credentials through these, and only in the initrd.
    initrd.kernelModules = [ "dmi_sysfs" "qemu_fw_cfg" ];
    # An edited command line would be a root shell.
    loader.systemd-boot.editor = false;
  };

  # Services write to the last console. A raw image grows to fill the disk that it is written to.
  image.modules = {
    raw-efi.boot.kernelParams = [ serial screen ];
    qemu-efi = {
      boot.kernelParams = [ screen serial ];
      virtualisation.diskSize = lib.mkDefault (40 * 1024);
    };
  };

  networking.useNetworkd = true;
  systemd.network.wait-online.anyInterface = true;
  documentation.enable = lib.mkDefault false;
  system.stateVersion = lib.mkDefault "26.05";
}
