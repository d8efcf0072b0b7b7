ARG BASE
FROM ${BASE}

# Debian's mirrors drop a package's old revisions, so only the upstream version can be pinned.
# poppler-data and the font let a Chinese PDF with no embedded font be read and drawn.
RUN apt-install \
    'ffmpeg=7:5.1.*' \
    'file=1:5.44-*' \
    'findutils=4.9.*' \
    'fonts-wqy-microhei=0.2.*' \
    'jq=1.6-*' \
    'poppler-data=0.4.*' \
    'poppler-utils=22.12.*' \
    'ripgrep=13.0.*' \
    'sqlite3=3.40.*' \
    'tesseract-ocr=5.3.*' \
    'tesseract-ocr-chi-sim=1:4.1.*' \
    'tesseract-ocr-eng=1:4.1.*'

COPY requirements.txt /etc/sealrun/workbench-requirements.txt
RUN pip-install --no-deps --only-binary :all: -r /etc/sealrun/workbench-requirements.txt \
 && python3 -m pip check

# These libraries size their thread pools by the host's cores, not by the container's limit.
ENV OMP_NUM_THREADS=1 OMP_THREAD_LIMIT=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 \
    NUMEXPR_NUM_THREADS=1 OPENCV_FOR_THREADS_NUM=1

COPY manifest.txt /etc/sealrun/manifest.txt
