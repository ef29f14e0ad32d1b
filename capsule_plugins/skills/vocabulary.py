"""How much a shared word says about which skill is meant, before any catalogue is seen.

A catalogue is too small to show that "file" is an everyday word and "sitemap" is not. These lists do.
"""

import functools
import re
import unicodedata

from capsule_plugins.kit import words as shared

_EMPTY = """
a about above across after again against all also always am an and another any anything are around as ask at back be
because been before being below between both but by can cannot could d did do does doesn doing don done down during e
each eg either else especially etc even ever every everything for from g had has have he help her here his how i if in
including inside instead into is isn it its itself just let like ll m may me mention might more most much must my need
no not now of off on once one only onto or other our out over own per please rather re s same she should since so some
something still such t than thank that the their them then there these they this those through to too trigger under
until up upon us use user ve very via want was we well were what when whenever where whether which while who whose why
will with within without would yes you your
"""
_VAGUE = """
add allow apply automatic available bad based basic best better big build call change check choose clean clear common
complete comprehensive correct cover create current custom define detail different easy edit enable ensure entire
example existing explain find first fix follow full general generate get give go good guide handle identify implement
improve include keep know large last latest long look main make manage many missing move multiple new next old open
perform prepare produce proper provide put quick read ready real recent relate remove request require result return
right run say see send set several short show simple single small specific start stop support take task tell thing
three time today try turn two update way whole work write wrong year
bigger easier faster larger longer older newer shorter simpler slower smaller
assistant builder creator expert helper kit maker pro specialist toolkit utility utils wizard writer
"""
_EVERYDAY = """
access account action address agent alert analyse analysis analyze answer api app application argument array asset
audit background bash batch behavior block body branch browser buffer bug bundle button c cache capture card case
category character class cli client cloud code codebase collect color colour column combine command comment commit
company compare component compress config configuration configure connect connection console constant container
content context control conversation convert copy cost count css cut data database date day debug decision default
delete dependency deploy description design develop developer directory display doc document documentation download
draft draw email endpoint engine entry environment error evaluate event execute export expression extract fail failure
feature feedback fetch field file fill filter flag flow focus folder form format frame framework function git github
go google group header history html http idea image impact import index information input inspect install integrate
integration interface issue item java javascript job join js json key kotlin label language layer layout level library
limit line link lint list load local log logic login loop map markdown match memory merge message method metric mode
model module monitor month name network node note number object operation optimise optimize option order output
package page parameter parse password path pattern people performance pipeline plan platform point practice price
print problem process product production program project prompt public pull push python quality query question queue
random rate record reduce refactor reference release rename repo report repository research resolve resource response
review root rotate row rule rust safe save screen script search section security select server service session setting
setup share shell site size skill slow software sort source speed split sql stage standard state status step store
strategy string structure style suggest summarise summarize summary switch system table tag target team technical
template terminal test text thread title token tool trace track train tree type typescript unit upload url validate
value variable verify version view web website week window word worker workflow
"""
_PROGRAMMING = """
algorithm async binary boolean callback channel child cluster compile crash cursor device disk driver element enum
exception express function graph hash health hook host integer key leak lock manager matrix mobile mock modal mode net
null origin parent path pattern permission pointer port post profile property protocol proxy range recursive register
render retry reverse route runtime schedule scope signal socket stack stream sync syntax timeout traffic tuple upgrade
"""
_ORDINARY = """
act activity ad advice age air amount animal area art article attack audience author auto average baby
backup bag balance ball band bank bar bed beginner bill bit black blue board bold book border bottom box brain brand
bread break bridge brief broken budget business buy calculate calendar camera campaign cancel canvas car care career
cash cat cause cell center chain challenge chance chapter charge chart chat cheap chrome circle city claim click clock
clone close coach coffee cold college community competitor computer concept condition conference conflict contact
contract cook core corner counter country course cpu credit cross cycle daily damage dark deal debt deck deep degree
delay deliver demand demo desk desktop digit dinner direction discuss distance doctor dog dollar domain door double
dream drive drop earth eat economy edge education effect employee empty end energy english estimate evening exam
exercise exit expense experience experiment expert extension eye face fact fall family fast favorite figure film final
finance finish fire fish fit flat flight floor fly font food force forecast forest forward free friend front fruit fun
future game gap garden gas gift glass goal gold grade green grid ground grow growth guest guideline hand happy hard
hardware head heading heart heat height hide high hire holiday home hotel hour house human icon incident industry
insight insurance interest internal international internet interview inventory invest invoice journey keyboard kid
kitchen knowledge lab land laptop late launch law lead learn lecture left legal length lesson letter life lift light
listen little live location logo lose loss love low lunch machine mail margin mark market material math maximum meal
mean measure media medical meeting member menu middle migrate migration mind minute mistake money morning mouse movie
music national native nature news night noise normal notice notification offer office official oil online opinion
organize outline owner pack paint pair paper park part partner party pass past pay payment period person personal
phone photo physics picture piece pitch place plain planet plant play player plot plugin poem policy poor popular
position power presentation press preview primary privacy private prize professional progress promise proposal protect
publish purchase purpose quarter quote radio rain raise rank reach reason receive recipe recommend recover red region
regular relationship remind remote repair repeat replace reply resize restaurant restore resume revenue ring risk road
role roll room round sale sample scale scan scene school science score sea season seat second secret sell sensor
sentence series shadow shape sheet shift ship shop side sign skin sleep slide smart snake social solid solution solve
song sound space speak speaker special speech spell spend sport spread spring square staff star statement station
stock storage story street stress strong student study subject success sum summer sun supply survey symbol talk tax
teach tech temperature term theme theory ticket timeline tip tomorrow tone tonight top topic total touch tour town
trade transfer transform translate travel trend trial trip trust tune tutorial unity usage video virtual visit visual
voice volume walk wall watch water wave weather weekend weight wheel white wide widget width win winter wire wood
world yesterday zone
"""
_LONG_FORMS = {
    "pr": "pull request",
    "k8s": "kubernetes",
    "db": "database",
    "a11y": "accessibility",
    "gh": "github",
    "repo": "repository",
    "postgres": "postgresql",
    "doc": "document",
    "deps": "dependencies",
    "perf": "performance",
}
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+|[^\W_\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")


def words(text: str) -> list[str]:
    """Split *text*, keeping case. A script without spaces gives its pairs of characters."""
    found: list[str] = []
    for word in _WORD.findall(unicodedata.normalize("NFKC", text)):
        if word[0] >= "\u3040":
            found += [word[at : at + 2] for at in range(max(1, len(word) - 1))]
        else:
            # The stemmer leaves the plural of an abbreviation, such as PDFs.
            word = re.sub(r"(?i)^([b-df-hj-np-tv-xz]{2,}(?<!s)|(?-i:[A-Z]{2,}))(?-i:s)$", r"\1", word)
            found += _LONG_FORMS.get(word.lower(), word).split()
    return found


@functools.lru_cache(maxsize=1 << 14)
def stem(word: str) -> str:
    american = re.sub(r"(?<=\w{3})is(?=e[sdr]?$|ing$|ations?$)", "iz", shared.normalize(word))
    return shared.stem(american) or word


_WEIGHTS = {
    stem(word): weight
    for listed, weight in ((_ORDINARY, 0.6), (_PROGRAMMING, 0.6), (_EVERYDAY, 0.4), (_VAGUE, 0.1), (_EMPTY, 0.0))
    for word in listed.split()
}


def weight(term: str) -> float:
    """From 0 for a word that says nothing to 1 for one that belongs to a subject."""
    if term.isdigit() or len(term) == 1:
        return min(0.1, _WEIGHTS.get(term, 1))
    return _WEIGHTS.get(term, 0.5 if term[0] >= "\u3040" else 1.0)
