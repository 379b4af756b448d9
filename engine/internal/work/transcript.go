package work

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/minion-appliance/minion/engine/internal/executor"
	"github.com/minion-appliance/minion/engine/internal/job"
	"github.com/minion-appliance/minion/internal/disk"
)

const transcriptFile = "main.json.gz"

// keepTranscript retains the main model's last conversation, so that an operator can go on with it.
func (r *Runner) keepTranscript(ctx context.Context, j job.Job, workspace executor.Workspace, failure error) {
	if now, _ := r.Journal.Get(j.ID); ctx.Err() != nil || !slices.ContainsFunc(now.Calls, func(c job.Call) bool { return c.Role == job.Main && !c.Unpaid }) || errors.Is(failure, executor.ErrLost) {
		return
	}
	dir := filepath.Join(r.Transcripts, folderName(j))
	transcript, err := workspace.Transcript(ctx, string(job.Main))
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err == nil {
		err = disk.ReplaceWith(filepath.Join(dir, transcriptFile), func(w io.Writer) error {
			zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
			return errors.Join(json.NewEncoder(zipped).Encode(transcript), zipped.Close())
		})
	}
	if err != nil && failure == nil {
		r.Journal.Note(j.ID, "notice", "the conversation is not kept: "+err.Error())
	}
}

// ReadTranscript returns a job's from the folder of transcripts.
func ReadTranscript(folder string, j job.Job) (t *job.Transcript, err error) {
	file, err := os.Open(filepath.Join(folder, folderName(j), transcriptFile))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	zipped, err := gzip.NewReader(file)
	if err == nil {
		err = json.NewDecoder(zipped).Decode(&t)
	}
	return t, err
}
