# What both images need in order to boot, on a VM or on common hardware, with EFI.
{ lib, ... }:
{
  boot = {
    initrd.availableKernelModules = [
      "ahci" "nvme" "sd_mod" "uas" "usb_storage" "xhci_pci" "virtio_blk" "virtio_pci" "virtio_scsi"
    ];
    # systemd reads QEMU's credentials through it.
    initrd.kernelModules = [ "qemu_fw_cfg" ];
    kernelParams = [ "console=tty0" "console=ttyS0" ];
    # An edited command line would be a root shell.
    loader.systemd-boot.editor = false;
  };

  # A raw image grows to fill the disk that it is written to.
  image.modules.qemu-efi.virtualisation.diskSize = lib.mkDefault (40 * 1024);

  networking.useNetworkd = true;
  systemd.network.wait-online.anyInterface = true;
  documentation.enable = lib.mkDefault false;
  system.stateVersion = lib.mkDefault "26.05";
}
