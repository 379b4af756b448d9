package provision

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/kdomanski/iso9660"

	"github.com/minion-appliance/minion/engine/internal/config"
)

// A configuration disk is any file system with this label that holds this file.
const (
	label    = "MINION-CFG"
	fileName = "worker.toml"
	maxFile  = 64 << 10
)

// Disk makes the image of a configuration disk that holds a worker's file.
func Disk(file []byte) (_ []byte, err error) {
	writer, err := iso9660.NewWriter()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, writer.Cleanup()) }()
	if err := writer.AddFile(bytes.NewReader(file), fileName); err != nil {
		return nil, err
	}
	var image bytes.Buffer
	if err := writer.WriteTo(&image, label); err != nil {
		return nil, err
	}
	// Drives read ahead, and blkid passes over a device that is very small.
	return append(image.Bytes(), make([]byte, max(0, 1<<20-image.Len()))...), nil
}

func fromDisk(ctx context.Context, mountPoint string) (_ *config.Enrolment, err error) {
	const device = "/dev/disk/by-label/" + label
	if _, err := os.Stat(device); err != nil {
		return nil, errors.New("there is no credential minion.url and no disk labelled " + label + "; make one with `minion worker token NAME --disk FILE` on the orchestrator, and attach it")
	}
	if err := os.MkdirAll(mountPoint, 0o700); err != nil {
		return nil, err
	}
	if err := run(ctx, "", "mount", "-o", "ro,nosuid,nodev,noexec", device, mountPoint); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, run(context.WithoutCancel(ctx), "", "umount", mountPoint)) }()
	file, err := os.OpenInRoot(mountPoint, fileName)
	if err != nil {
		return nil, fmt.Errorf("the disk %s: %w; put a worker's file on it", label, err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	if err != nil {
		return nil, err
	} else if len(data) > maxFile {
		return nil, fmt.Errorf("%s on the disk %s is over %d KiB; put a worker's file there", fileName, label, maxFile>>10)
	}
	return config.ParseEnrolment(label+"/"+fileName, data)
}
