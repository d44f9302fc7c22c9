package main

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/bucketplane/bucketplane/internal/layout"
	"github.com/bucketplane/bucketplane/internal/pace"
)

// stdinName stands for stdin where a command takes the name of a file.
const stdinName = "-"

// openInput returns a file, or stdin, as a reader that fails once ctx ends. To open or read a pipe
// cannot be interrupted, so a goroutine does that, which may be left behind.
func openInput(ctx context.Context, name string) io.ReadCloser {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(pace.Ended(ctx)) })
	go func() { writer.CloseWithError(copyInput(writer, name)) }()
	return reader
}

func copyInput(to io.Writer, name string) (err error) {
	from := os.Stdin
	if name != stdinName {
		if from, err = os.Open(name); err != nil {
			return err
		}
		defer from.Close()
	} else if isTerminal(from) {
		confirm("Reading from the terminal; Ctrl-D ends it.")
	}
	_, err = io.Copy(to, from)
	return err
}

// readInput reads the file, if one is named, or else stdin, up to one byte more than a record may hold.
func readInput(ctx context.Context, file []string) ([]byte, error) {
	name := stdinName
	if len(file) > 0 {
		name = file[0]
	}
	input := openInput(ctx, name)
	defer input.Close()
	data, err := io.ReadAll(io.LimitReader(input, layout.MaxRecord+1))
	if ctx.Err() != nil {
		return nil, errors.Join(errors.New("nothing was stored"), pace.Ended(ctx))
	}
	return data, err
}
