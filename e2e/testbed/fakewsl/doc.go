// Package fakewsl gives a test on Linux a stand-in for wsl.exe, built for Linux or for Wine.
//
// It has the quirks of the real one, as WSL's source shows them, and really runs
// the commands: on this machine, as the test's own user.
package fakewsl
