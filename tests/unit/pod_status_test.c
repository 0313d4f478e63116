#include "drivers/kubernetes/pod_status.h"
#include "tests/unit/check.h"

static struct arena arena;

#define RUNNING "'running':{}"
#define WAITING(reason, message) "'waiting':{'reason':'" reason "','message':'" message "'}"
#define ENDED(code, reason, message) \
    "'terminated':{'exitCode':" #code ",'reason':'" reason "','message':'" message "'}"
#define DONE ENDED(0, "Completed", "")
#define LATER WAITING("PodInitializing", "")

#define PLACED \
    "'spec':{'nodeName':'n1','initContainers':[{'name':'install','image':'ours:1'}]," \
    "'containers':[{'name':'bridge','image':'ours:1'},{'name':'sandbox','image':'app:2'}]},"
#define STATES(phase, install, bridge, sandbox) \
    PLACED "'status':{'phase':'" phase "'," \
           "'initContainerStatuses':[{'name':'install','state':{" install "}}]," \
           "'containerStatuses':[{'name':'bridge','imageID':'ours@1','state':{" bridge "}}," \
           "{'name':'sandbox','imageID':'app@2','state':{" sandbox "}}]}"
#define UNPLACED(message) \
    "'status':{'phase':'Pending','conditions':[{'type':'PodScheduled','status':'False'," \
    "'reason':'Unschedulable','message':'" message "'}]}"
#define DOOMED "'metadata':{'deletionTimestamp':'2030-01-01T00:00:00Z'},"
#define DISRUPTED \
    PLACED \
    "'status':{'phase':'Running','conditions':[{'type':'DisruptionTarget'," \
    "'status':'True','reason':'EvictionByEvictionAPI','message':'Eviction API: evicting'}]}"

static struct pod_status status_of(const char *members, bool gone)
{
    char *text = arena_printf(&arena, "{%s}", members);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    yyjson_val *pod;
    CHECK(json_parse(&arena, str_from(text), &pod, &(struct err){0}));
    return pod_status_read(&arena, pod, gone);
}

static const struct {
    const char *pod, *phase;
    bool final;
    const char *text;
} cases[] = {
    {"", "Scheduling", false, "waiting for a node"},
    {"'spec':7,'status':{'conditions':{},'containerStatuses':[null]}", "Scheduling", false, "node"},
    {UNPLACED("pod has unbound immediate PersistentVolumeClaims."), "Scheduling", false, "volume"},
    {UNPLACED("0/1 nodes: 1 Insufficient cpu."), "Unschedulable", false, "cpu; add a node"},
    {PLACED "'status':{'phase':'Pending'}", "Starting", false, "on n1"},
    {PLACED "'status':{'phase':'Failed','message':'Cannot enforce AppArmor'}", "StartFailed", true,
     "kubernetes_apparmor_profile"},
    {STATES("Pending", RUNNING, LATER, LATER), "Starting", false, "on n1"},
    {STATES("Pending", DONE, RUNNING, LATER), "Starting", false, "on n1"},
    {STATES("Running", DONE, RUNNING, RUNNING), "Running", false, "running"},
    {STATES("Running", DONE, RUNNING, ENDED(1, "Error", "")), "Running", false, "running"},
    {STATES("Pending", WAITING("ErrImagePull", "refused"), LATER, LATER), "ImagePullFailed", true,
     "ours:1: refused; put Ultari's image"},
    {STATES("Pending", DONE, RUNNING, WAITING("ImagePullBackOff", "not\\nfound")),
     "ImagePullFailed", true, "app:2: not found; check the name"},
    {STATES("Pending", DONE, RUNNING, WAITING("ErrImagePull", "pull QPS exceeded")),
     "ImagePullFailed", false, "try again"},
    {STATES("Pending", WAITING("CreateContainerError", "cannot load seccomp profile"), LATER,
            LATER),
     "SeccompProfileMissing", true, "ultari.json"},
    {STATES("Pending", DONE, RUNNING, WAITING("CreateContainerError", "context deadline exceeded")),
     "Starting", false, "on n1"},
    {STATES("Running", DONE, RUNNING, ENDED(128, "StartError", "bad mount")), "StartFailed", true,
     "sandbox container: bad mount"},
    {STATES("Failed", ENDED(255, "Error", ""), LATER, LATER), "StartFailed", true, "architecture"},
    {PLACED "'status':{'phase':'Failed','reason':'OutOfcpu'}", "StartFailed", true, "OutOfcpu"},
    {PLACED "'status':{'phase':'Failed','reason':'Evicted','message':'Low on memory. '}", "Evicted",
     true, "Low on memory; start"},
    {DOOMED DISRUPTED, "Evicted", true, "Eviction API"},
    {DISRUPTED, "Starting", false, "on n1"},
    {STATES("Running", DONE, RUNNING, ENDED(137, "OOMKilled", "")), "OutOfMemory", true,
     "--memory"},
    {STATES("Failed", DONE, ENDED(137, "OOMKilled", ""), DONE), "OutOfMemory", true, "bridge"},
    {STATES("Succeeded", DONE, DONE, ENDED(0, "OOMKilled", "")), "Ended", true, "has ended"},
    {STATES("Running", DONE, ENDED(9, "Error", ""), RUNNING), "Ended", true, "code 9"},
    {DOOMED STATES("Running", DONE, RUNNING, RUNNING), "Deleted", true, "deleted"},
};

TEST(each_status_has_its_phase_and_one_line)
{
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct pod_status status = status_of(cases[i].pod, false);
        if (strcmp(pod_phase_name(status.phase), cases[i].phase) != 0 ||
            status.final != cases[i].final || strchr(status.text, '\n'))
            FAIL("%s gives %s: %s", cases[i].pod, pod_phase_name(status.phase), status.text);
        CHECK_CONTAINS(status.text, cases[i].text);
    }
}

TEST(an_ended_pod_has_the_last_words_of_its_bridge)
{
    struct pod_status status =
        status_of(STATES("Failed", DONE, ENDED(3, "Error", "no room; make some\\n"), DONE), false);
    CHECK_STR(status.text, "no room; make some");
    CHECK_INT(status.exit_code, 3);
    CHECK_STR(status.image_id, "app@2");
}

TEST(a_pod_that_is_gone_was_deleted_unless_it_was_evicted)
{
    CHECK_INT(pod_status_read(&arena, NULL, false).phase, POD_DELETED);
    CHECK_INT(status_of(STATES("Running", DONE, RUNNING, RUNNING), true).phase, POD_DELETED);
    CHECK_INT(status_of(DOOMED DISRUPTED, true).phase, POD_EVICTED);
}
