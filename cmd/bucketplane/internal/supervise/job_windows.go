package supervise

import (
	"context"
	"fmt"
	"os/exec"
	"unsafe"

	"golang.org/x/sys/windows"
)

// killed is the status of a command that was ended, as for SIGKILL elsewhere.
const killed = 128 + 9

// run passes no signal on, because the console sends Ctrl-C to the command too.
// Windows cannot ask a process to stop, so there is no grace either.
func (c *Command) run(ctx context.Context, cmd *exec.Cmd) (Result, error) {
	job, err := newJob()
	if err != nil {
		return Result{}, fmt.Errorf("create a job object: %w", err)
	}
	defer windows.CloseHandle(job)
	if err := cmd.Start(); err != nil {
		return Result{}, err
	}
	if err := assign(job, cmd.Process.Pid); err != nil {
		c.notice("what the command starts cannot be ended with it: " + err.Error())
	}

	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	kill := func() error {
		_ = windows.TerminateJobObject(job, killed)
		_ = cmd.Process.Kill() // in case it is outside the job
		return <-ended
	}
	var result Result
	select {
	case err = <-ended:
		_ = windows.TerminateJobObject(job, killed) // closing the job ends them too
	case <-ctx.Done():
		err = kill()
	case <-c.timeout():
		result.TimedOut = true
		err = kill()
	}
	if cmd.ProcessState == nil {
		return Result{}, fmt.Errorf("wait for %s: %w", c.path, err)
	}
	result.Status = cmd.ProcessState.ExitCode()
	return result, nil
}

// newJob returns a job whose processes end when this one does.
func newJob() (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		_ = windows.CloseHandle(job)
		return 0, err
	}
	return job, nil
}

func assign(job windows.Handle, pid int) error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(pid))
	if err != nil {
		return err
	}
	defer windows.CloseHandle(process)
	return windows.AssignProcessToJobObject(job, process)
}

// GuardIfAsked does nothing: a job object ends with its owner, so it needs no guard.
func GuardIfAsked() {}
