package runnertest

import (
	"strings"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/cuebox/cuebox/runners"
)

const conformingDockerfile = `ARG BASE
FROM $BASE AS wanted
ARG WORD
RUN --mount=type=bind,target=/context echo "said $WORD" && cp /context/note /note && grep -q extra /etc/hosts
RUN --mount=type=bind,target=/context --mount=type=secret,id=word --mount=type=secret,id=absent \
  [ "$(cat /run/secrets/word)" = hush ] && [ ! -s /run/secrets/absent ] && [ "$(ls -A /context | xargs)" = "deploy note" ]
ENV DROPPED=1 TERM=own
EXPOSE 80 53/udp
HEALTHCHECK --interval=7s --retries=2 CMD ["true", "a b"]
ENTRYPOINT ["echo", "entrypoint"]
CMD ["cmd"]
ONBUILD COPY . /triggered

FROM wanted
RUN false
`

func checkBuild(c *engineCase) {
	build := runners.Build{
		Tag: c.newName() + ":v1", Dockerfile: "deploy/Otherfile", Target: "wanted", Labels: c.labels(),
		Args: map[string]string{"BASE": c.image, "WORD": c.id}, ExtraHosts: []string{"extra:192.0.2.1"}, Network: "host",
		Secrets: []runners.BuildSecret{{ID: "word", Value: "hush"}},
	}
	var log strings.Builder
	id, err := c.engine.BuildImage(c.ctx, build, c.archive(map[string]string{"deploy/Otherfile": conformingDockerfile, "note": "noted"}), &log)
	assert.NilError(c, err, log.String())
	assert.Check(c, is.Contains(log.String(), "said "+c.id+"\n"))

	image, err := c.engine.InspectImage(c.ctx, build.Tag)
	assert.NilError(c, err)
	assert.Check(c, image.ID == id && image.Labels[ownerLabel] == c.id && strings.HasPrefix(image.Platform, "linux/"), "%s: %+v", id, image)
	assert.Check(c, is.DeepEqual(image.Exposed, []string{"53/udp", "80/tcp"}))
	assert.Check(c, is.DeepEqual(image.Health, &runners.Health{Test: []string{"CMD", "true", "a b"}, Interval: 7 * time.Second, Retries: 2}))
	assert.Check(c, image.HasTriggers)
	checkImageRules(c, image)

	_, err = c.engine.CreateContainer(c.ctx, c.complete(runners.Container{Image: build.Tag, Platform: "linux/s390x"}))
	assert.Check(c, is.ErrorIs(err, runners.ErrNotFound))

	listed := c.list(runners.KindImage)
	assert.Assert(c, is.Len(listed, 1))
	assert.Check(c, listed[0].Name == build.Tag && listed[0].ID == id && listed[0].Size > 0, "%+v", listed[0])
	checkTag(c, build.Tag, id)
}

func checkTag(c *engineCase, first, id string) {
	second := "localhost/" + c.newName() + ":v2"
	assert.NilError(c, c.engine.TagImage(c.ctx, id, second))
	assert.NilError(c, c.engine.TagImage(c.ctx, first, second), "a tag that exists is moved")
	assert.NilError(c, c.engine.Remove(c.ctx, runners.Resource{Kind: runners.KindImage, ID: id, Name: first}))
	listed := c.list(runners.KindImage)
	assert.Check(c, len(listed) == 1 && listed[0].Name == second && listed[0].ID == id, "%+v", listed)
}

func checkImageRules(c *engineCase, image runners.Image) {
	for want, container := range map[string]runners.Container{
		"entrypoint cmd\n": {Platform: image.Platform},
		"entrypoint own\n": {Command: []string{"own"}},
		"entrypoint\n":     {Command: []string{}},
		"alone\n":          {Entrypoint: []string{"echo", "alone"}},
		"noted unset own\n": {
			Entrypoint: []string{}, Command: inShell("echo $(cat /note) ${DROPPED-unset} $TERM"), Env: []string{"DROPPED"},
		},
	} {
		container.Image = image.ID
		assert.Check(c, is.Equal(c.output(container), want))
	}
}

func checkFailedBuild(c *engineCase) {
	build := runners.Build{Tag: c.newName(), Dockerfile: "Dockerfile", Labels: c.labels(), Network: "none", NoCache: true}
	for dockerfile, complaint := range map[string]string{
		"FROM " + c.image + "\nRUN ip route | grep default || echo last $((6*7)); exit 9": "9",
		"FROM " + c.image + "\nCOPY absent /":                                             "absent",
	} {
		var log strings.Builder
		id, err := c.engine.BuildImage(c.ctx, build, c.archive(map[string]string{"Dockerfile": dockerfile}), &log)
		assert.ErrorContains(c, err, complaint)
		assert.Check(c, id == "" && !strings.Contains(err.Error(), "\n"))
		assert.Check(c, complaint != "9" || strings.Contains(log.String(), "last 42"), log.String())
	}
	_, err := c.engine.InspectImage(c.ctx, build.Tag)
	assert.ErrorIs(c, err, runners.ErrNotFound)
}
