package ui

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

const (
	downloadBlock = 1 << 20
	// blockTimeout ends a download whose client has stopped reading.
	blockTimeout = time.Minute
)

// download sends one log exactly as it was printed. It may take longer than any other request.
func (d *dashboard) download(ctx context.Context, v visit) error {
	record, err := v.viewer.Get(ctx, v.taskID())
	if err != nil {
		return err
	}
	logs, err := d.Client.OpenLogs(v.Context(), record)
	if err != nil {
		return err
	}
	chosen, err := findLog(logs, v.URL.Query().Get("log"))
	if err != nil {
		return err
	}
	file := logs[chosen]
	block, err := readRange(file, 0, min(file.Size(), downloadBlock))
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "application/octet-stream")
	v.w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s.%s.log"`, record.ID, logName(file)))
	// With a length, the browser reports a download that was cut short as failed.
	v.w.Header().Set("Content-Length", strconv.FormatInt(file.Size(), 10))
	for sent := int64(0); err == nil && sent < file.Size() && v.Method != http.MethodHead; {
		if err = v.send(block); err == nil {
			sent += int64(len(block))
			block, err = readRange(file, sent, min(file.Size(), sent+downloadBlock))
		}
	}
	if err != nil && v.Context().Err() == nil {
		_ = d.explain(v, err) // It is too late for a page, but not for the server's log.
	}
	return nil
}

func (v visit) send(block []byte) error {
	if err := http.NewResponseController(v.w).SetWriteDeadline(time.Now().Add(blockTimeout)); err != nil {
		return err
	}
	_, err := v.w.Write(block)
	return err
}
